//! The form in which data types, chunk grids, key encodings and codecs are named.

use serde_json::Value;

use crate::base::{Error, Result};

/// A name alone, or `{"name": ..., "configuration": ...}`.
#[derive(Clone, Copy)]
pub(super) struct Extension<'a> {
    pub(super) name: &'a str,
    /// `null` if there is none.
    pub(super) configuration: &'a Value,
    /// What it is, such as "codec".
    kind: &'static str,
}

impl<'a> Extension<'a> {
    pub(super) fn parse(json: &'a Value, kind: &'static str) -> Result<Self> {
        let configuration = &json["configuration"];
        match json.as_str().or(json["name"].as_str()) {
            Some(name) if configuration.is_object() || configuration.is_null() => {
                Ok(Self { name, configuration, kind })
            }
            _ => Err(Error::corrupt(format!("{json} is not a {kind}"))),
        }
    }

    pub(super) fn unknown(self) -> Error {
        Error::unsupported(format!("the {} {:?} is unknown", self.kind, self.name))
    }

    /// The error for a bad value in its configuration.
    pub(super) fn wrong(self, option: &str) -> Error {
        let Self { name, configuration, kind } = self;
        Error::corrupt(format!("the {kind} {name} cannot have {option} {}", configuration[option]))
    }
}
