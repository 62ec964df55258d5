//! File formats for arrays and parameters.
