//! A file of the Hub, read through a signed address that is renewed when it is refused.

use std::ops::Range;

use reqwest::{Method, Response};

use super::api::Answer;
use super::{Hub, Object, gone, not_cached};
use crate::remote::client::{HttpClient, Target, refusal};
use crate::remote::download::Address;
use crate::remote::retry::{Attempt, RetryError};
use crate::remote::{changed, network_error};

pub(super) struct HubFile {
    /// At a commit.
    pub(super) hub: Hub,
    pub(super) path: String,
    pub(super) object: Object,
}

impl Address for HubFile {
    async fn request(&self, web: &HttpClient, range: &Range<u64>) -> Attempt<Response> {
        if self.hub.is_offline {
            return Err(not_cached().into());
        }
        let slot = self.hub.address(&self.path);
        let mut may_renew = true;
        loop {
            let mut known = slot.lock().await;
            let target = match &*known {
                Some(answer) => self.target(answer)?,
                None => {
                    may_renew = false;
                    self.target(known.insert(self.resolve(web).await?))?
                }
            };
            drop(known);
            let (_, response) = web.fetch(Method::GET, &target, Some(range)).await?;
            if response.status().is_success() {
                return Ok(response);
            }
            slot.lock()
                .await
                .take_if(|answer| self.target(answer).is_ok_and(|kept| kept == target));
            // An old address has expired, as they all do. A new one that fails is a fault.
            if !std::mem::take(&mut may_renew) {
                let why =
                    format!("the file's address does not work: {}", refusal(response.status()));
                return Err(RetryError::Passing(network_error(why), None));
            }
        }
    }
}

impl HubFile {
    async fn resolve(&self, web: &HttpClient) -> Attempt<Answer> {
        self.hub.resolve(web, &self.path, Some(&self.object)).await.map_err(|setback| match setback
        {
            RetryError::Final(error) => gone(error).into(),
            passing => passing,
        })
    }

    fn target(&self, answer: &Answer) -> Attempt<Target> {
        match answer {
            Answer::Found(resolved) if resolved.object == self.object => {
                Ok(resolved.target.clone())
            }
            _ => Err(changed().into()),
        }
    }
}
