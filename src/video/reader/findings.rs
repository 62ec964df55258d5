//! What only decoding can tell of a stream, found once for all the readers of one container.
//!
//! Each value is computed first and stored afterwards, so that a forked child finds it either whole
//! or absent. A reader takes the rebuilt index only when its own pictures refute the one that it
//! has. So its frame numbers never depend on what other readers have done.

use std::sync::{Arc, OnceLock};

use crate::base::{Cancel, ForkMutex, Result};
use crate::media::{Container, StatedTags};
use crate::video::index::{FirstPicture, Track};

#[derive(Default)]
pub(super) struct Findings {
    pub(super) first_picture: OnceLock<FirstPicture>,
    pub(super) sound: super::audio::SoundTracks,
    pub(super) tags: OnceLock<StatedTags>,
    /// Whether a reader that has just opened the file gets all its frames right.
    pub(super) audit: OnceLock<Result<()>>,
    /// The index that decoding the whole stream gave, or the damage that kept it from giving one.
    rebuilt: OnceLock<Result<Arc<Track>>>,
    /// Held while `rebuilt` is made.
    rebuilding: ForkMutex<()>,
}

impl Findings {
    pub(super) fn rebuilt_index(
        &self,
        container: &Container,
        cancel: &Cancel,
    ) -> Result<Arc<Track>> {
        let _turn = self.rebuilding.lock_or_cancel(cancel)?;
        if let Some(rebuilt) = self.rebuilt.get() {
            return rebuilt.clone();
        }
        tracing::debug!(
            "{}: the index is rebuilt by decoding the whole video, because the decoder's pictures \
             are not those that it promised",
            container.logged_name()
        );
        match Track::build_by_decoding(container).map(Arc::new) {
            Err(error) if !error.is_about_the_data() => Err(error),
            rebuilt => self.rebuilt.get_or_init(|| rebuilt).clone(),
        }
    }
}
