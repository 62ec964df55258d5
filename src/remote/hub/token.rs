//! Finding the token, in the order that `huggingface_hub` looks.

use reqwest::header::HeaderValue;

use crate::base::{Error, Result};
use crate::blob::{Token, hub_home, path_variable, variable};
use crate::remote::settings::flag;

/// The value of `Authorization`, if one is to be sent.
pub(super) fn header(token: &Token) -> Result<Option<HeaderValue>> {
    let none_stored = || Error::denied("no token is stored; run `hf auth login` or set HF_TOKEN");
    let token = match token {
        Token::Anonymous => None,
        Token::Explicit(token) => Some(token.clone()),
        Token::Implicit if flag("HF_HUB_DISABLE_IMPLICIT_TOKEN") => None,
        Token::Implicit => stored(),
        Token::Stored => Some(stored().ok_or_else(none_stored)?),
    };
    let Some(token) = token.filter(|token| !token.trim().is_empty()) else { return Ok(None) };
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .map_err(|_| Error::invalid("the token holds a line break or another control character"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}

fn stored() -> Option<String> {
    variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(|| {
        let path = path_variable("HF_TOKEN_PATH").or_else(|| Some(hub_home()?.join("token")))?;
        std::fs::read_to_string(path).ok().filter(|token| !token.trim().is_empty())
    })
}
