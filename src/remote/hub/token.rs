//! Finding the token, in the order that `huggingface_hub` looks.

use reqwest::header::HeaderValue;

use crate::base::{Error, Result};
use crate::blob::{Token, hub_home, path_variable, variable};
use crate::remote::settings::flag;

/// The value of `Authorization`, if one is to be sent.
pub(super) fn authorization(token: &Token) -> Result<Option<HeaderValue>> {
    let none_stored = || Error::denied("no token is stored; run `hf auth login` or set HF_TOKEN");
    let token = match token {
        Token::Anonymous => None,
        Token::Explicit(token) => Some(token.clone()),
        Token::Implicit if flag("HF_HUB_DISABLE_IMPLICIT_TOKEN") => None,
        Token::Implicit => stored_token(),
        Token::Stored => Some(stored_token().ok_or_else(none_stored)?),
    };
    let token = token.as_deref().unwrap_or_default().trim();
    if token.is_empty() {
        return Ok(None);
    }
    let mut header = HeaderValue::try_from(format!("Bearer {token}"))
        .map_err(|_| Error::invalid("the token holds a line break or another control character"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}

/// The token in a variable, or else in the file that `hf auth login` writes.
fn stored_token() -> Option<String> {
    for name in ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"] {
        if let Some(token) = variable(name) {
            return Some(token);
        }
    }
    let path = match path_variable("HF_TOKEN_PATH") {
        Some(path) => path,
        None => hub_home()?.join("token"),
    };
    let token = std::fs::read_to_string(path).ok()?;
    if token.trim().is_empty() { None } else { Some(token) }
}
