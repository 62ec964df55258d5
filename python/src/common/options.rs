//! The arguments that many functions share, as the library's options.
//!
//! Tokens and allowed locations become a [`Context`]. With a split, a name and a revision, they
//! become the [`OpenOptions`] of a dataset. Those two groups cross from Python as tuples.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use reelset::{Context, OpenOptions, Token};

use super::source::location;

/// `None`, `True`, `False` or the token itself, as in `huggingface_hub`.
#[derive(Clone, FromPyObject, IntoPyObject)]
pub(crate) enum TokenArgument {
    Flag(bool),
    Text(String),
}

/// The `token_per_repo_id=` argument.
pub(crate) type RepoTokens = BTreeMap<String, Option<TokenArgument>>;
/// `split`, `name` and `revision`.
pub(crate) type SplitChoice = (Option<String>, Option<String>, Option<String>);
/// `token`, `token_per_repo_id` and `allow`.
pub(crate) type AccessArguments = (Option<TokenArgument>, Option<RepoTokens>, Vec<String>);

fn token(argument: Option<TokenArgument>) -> Token {
    match argument {
        None => Token::Implicit,
        Some(TokenArgument::Flag(true)) => Token::Stored,
        Some(TokenArgument::Flag(false)) => Token::Anonymous,
        Some(TokenArgument::Text(text)) => Token::Explicit(text),
    }
}

/// The context for the `token=`, `token_per_repo_id=` and `allow=` arguments. `allow` is one
/// location or several.
pub(crate) fn context(
    default_token: Option<TokenArgument>,
    token_per_repo_id: Option<RepoTokens>,
    allow: Option<&Bound<'_, PyAny>>,
) -> PyResult<Context> {
    let mut context = Context::new().with_token(token(default_token));
    for (repo, argument) in token_per_repo_id.unwrap_or_default() {
        context = context.with_repo_token(repo, token(argument));
    }
    let Some(allow) = allow else { return Ok(context) };
    if allow.extract::<PathBuf>().is_ok() {
        return Ok(context.allow(location(allow)?));
    }
    for allowed in allow.try_iter()? {
        context = context.allow(location(&allowed?)?);
    }
    Ok(context)
}

/// [`context`] for arguments that came as a tuple.
pub(crate) fn access_context(
    (token, token_per_repo_id, allow): AccessArguments,
) -> PyResult<Context> {
    let mut context = context(token, token_per_repo_id, None)?;
    for allowed in allow {
        context = context.allow(allowed);
    }
    Ok(context)
}

pub(crate) fn open_options(
    (split, name, revision): SplitChoice,
    access: AccessArguments,
) -> PyResult<OpenOptions> {
    let mut options = OpenOptions::new().with_context(access_context(access)?);
    if let Some(split) = split {
        options = options.with_split(split);
    }
    if let Some(name) = name {
        options = options.with_name(name);
    }
    if let Some(revision) = revision {
        options = options.with_revision(revision);
    }
    Ok(options)
}
