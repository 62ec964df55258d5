//! Finding a dataset's files, reading its rows and writing its shards.
