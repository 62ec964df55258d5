//! What every read carries with it: the limits, the flag that stops it, and the tokens for the Hub.
//!
//! Remote and archive code needs no more than this. Which locations a read may reach is decided
//! above it, by the `Context` that holds an [`Access`].

use std::collections::BTreeMap;
use std::fmt;

use crate::base::{Cancel, Limits};

/// What a read needs of its context.
#[derive(Clone, Debug, Default)]
pub(crate) struct Access {
    pub(crate) limits: Limits,
    pub(crate) cancel: Cancel,
    pub(crate) tokens: Tokens,
}

/// The token for the Hub, and those that single repos have of their own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tokens {
    pub(crate) general: Token,
    pub(crate) by_repo: BTreeMap<String, Token>,
}

impl Tokens {
    /// The token that is meant for this repo.
    #[cfg(feature = "remote")]
    pub(crate) fn for_repo(&self, repo: &str) -> &Token {
        match self.by_repo.get(repo) {
            None | Some(Token::Implicit) => &self.general,
            Some(own) => own,
        }
    }
}

/// Which token goes to the Hub.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Token {
    /// The stored token if there is one, as `huggingface_hub` would send.
    #[default]
    Implicit,
    /// The stored token; an error if there is none.
    Stored,
    /// No token, even if one is stored.
    Anonymous,
    /// This token.
    Explicit(String),
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Implicit => "Implicit",
            Self::Stored => "Stored",
            Self::Anonymous => "Anonymous",
            Self::Explicit(_) => "Explicit(..)",
        })
    }
}
