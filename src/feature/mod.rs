//! Column types, and the schema that holds them.

pub(crate) mod root {}
