//! What the Hub's refusals mean, and what to do about them.
//!
//! The Hub gives the cause in the headers `X-Error-Code` and `X-Error-Message`. It answers for a
//! private repo as for one that does not exist, so the advice depends on whether a token was sent.

use reqwest::{Response, StatusCode};

use super::HubRevision;
use crate::base::{Blame, Error};
use crate::remote::network_error;
use crate::remote::response::{header_text, status_error};

pub(super) const LOG_IN: &str = "run `hf auth login` or set HF_TOKEN";

impl HubRevision {
    pub(super) fn explain_refusal(&self, response: &Response) -> Error {
        let code = header_text(response, "x-error-code").unwrap_or_default();
        match code {
            "GatedRepo" => return self.gated_repo(),
            "RevisionNotFound" => {
                return Error::not_found(format!(
                    "the repo {} has no revision {:?}; name a branch, tag or commit",
                    self.repo.id, self.repo.revision
                ));
            }
            "EgressLimitReached" => {
                return network_error("the Hub's limit on downloads is reached; try again later");
            }
            _ => {}
        }
        let message = header_text(response, "x-error-message").unwrap_or_default();
        let status = response.status();
        if message.starts_with("Invalid credentials in Authorization header") {
            let why = format!("the Hub refused the token as invalid or expired; {LOG_IN} anew");
            return Error::denied(why).blamed_on(Blame::Credentials);
        }
        if code == "RepoNotFound" || status == StatusCode::UNAUTHORIZED {
            return self.missing_repo();
        }
        let error = status_error(status);
        if message.is_empty() || self.quotes_token(message) {
            return error;
        }
        Error::new(error.kind(), format!("the Hub answered {status}: {message}"))
    }

    fn gated_repo(&self) -> Error {
        let repo = &self.repo.id;
        let origin = self.endpoint.origin().ascii_serialization();
        let page = format!("{origin}/{}/{repo}", self.repo.kind).replace("/models/", "/");
        Error::denied(if self.token.is_some() {
            format!("the repo {repo} is gated, and your token has no access; ask for it at {page}")
        } else {
            format!("the repo {repo} is gated; ask for access at {page}, then {LOG_IN}")
        })
    }

    fn missing_repo(&self) -> Error {
        let repo = &self.repo.id;
        Error::not_found(if self.token.is_some() {
            format!("the repo {repo} does not exist, or is private and your token has no access")
        } else {
            format!("the repo {repo} does not exist, or is private; if so, {LOG_IN}")
        })
    }

    pub(super) fn quotes_token(&self, message: &str) -> bool {
        let Some(header) = self.current_token() else { return false };
        match header.to_str().unwrap_or_default().strip_prefix("Bearer ") {
            Some(token) => message.contains(token),
            None => false,
        }
    }
}
