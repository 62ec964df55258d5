//! Named model parameters with their configs.
