//! Finding the token, in the order that `huggingface_hub` looks.
//!
//! `hf auth login` stores a token that expires, and `huggingface_hub` rewrites the file when it
//! renews that. So a token that came from the file is read from there again for each request.

use std::path::{Path, PathBuf};

use reqwest::header::HeaderValue;

use crate::base::{Error, Result};
use crate::blob::{Token, hub_home, path_variable, variable};
use crate::remote::settings::flag;

/// The value of `Authorization`, and where it came from.
#[derive(Clone)]
pub(super) struct Authorization {
    /// As it was when the repo was opened.
    pub(super) first: HeaderValue,
    file: Option<PathBuf>,
}

impl Authorization {
    /// `None` if no token is to be sent.
    pub(super) fn find(token: &Token) -> Result<Option<Self>> {
        let none_stored =
            || Error::denied("no token is stored; run `hf auth login` or set HF_TOKEN");
        let found = match token {
            Token::Anonymous => None,
            Token::Explicit(token) => Some((token.clone(), None)),
            Token::Implicit if flag("HF_HUB_DISABLE_IMPLICIT_TOKEN") => None,
            Token::Implicit => stored_token(),
            Token::Stored => Some(stored_token().ok_or_else(none_stored)?),
        };
        match found {
            Some((token, file)) if !token.trim().is_empty() => {
                Ok(Some(Self { first: header(&token)?, file }))
            }
            _ => Ok(None),
        }
    }

    pub(super) fn current(&self) -> HeaderValue {
        // The file is empty for a moment while it is rewritten.
        match self.file.as_deref().and_then(read_token).map(|token| header(&token)) {
            Some(Ok(renewed)) => renewed,
            _ => self.first.clone(),
        }
    }
}

fn header(token: &str) -> Result<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|_| Error::invalid("the token holds a line break or another control character"))?;
    header.set_sensitive(true);
    Ok(header)
}

/// The token in a variable, or else that in the file which `hf auth login` writes, with the file.
fn stored_token() -> Option<(String, Option<PathBuf>)> {
    for name in ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"] {
        if let Some(token) = variable(name) {
            return Some((token, None));
        }
    }
    let path = match path_variable("HF_TOKEN_PATH") {
        Some(path) => path,
        None => hub_home()?.join("token"),
    };
    Some((read_token(&path)?, Some(std::path::absolute(path).ok()?)))
}

fn read_token(path: &Path) -> Option<String> {
    std::fs::read_to_string(path).ok().filter(|token| !token.trim().is_empty())
}
