//! From folders, metadata files and archives to a plan of shards, and from that to a dataset.
