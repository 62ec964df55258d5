//! Gathers the files of a tree into samples.
//!
//! Each video starts a sample, unless it is a further camera of a WebDataset's sample. Every other
//! file then joins the samples that have its key, as a sidecar or, in a tar, as a column of files.
//! In a source of sound, its files stand for the videos.
//! A source may have millions of samples, so they share one vector of indices.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::keys::{KeyEnd, column_name, stem};
use crate::blob::has_extension;
use crate::layout::archives::FileTree;
use crate::layout::medium::Medium;
use crate::metadata::composed;

/// The column of a file whose content becomes plain values.
const SIDECAR: u32 = u32::MAX;

/// A file of a sample.
#[derive(Clone, Copy)]
struct Member {
    /// Equal for the files of one sample, and in the order of the rows.
    sample: u32,
    /// Its index in the tree.
    file: u32,
    column: u32,
}

pub(super) struct Samples {
    /// Sample by sample.
    members: Vec<Member>,
    /// Where each sample's members start, and then their number.
    starts: Vec<u32>,
    /// The names of the columns of files.
    pub(super) columns: IndexSet<String>,
    pub(super) key_end: KeyEnd,
    medium: Medium,
}

/// The files of one row, as indices into the tree. The first is a video.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a>(&'a [Member]);

impl Sample<'_> {
    pub(super) fn first_video(self) -> usize {
        self.0[0].file as usize
    }

    /// The index of each column that the sample has a file in, and that file.
    pub(super) fn cells(self) -> impl Iterator<Item = (usize, usize)> {
        let cells = self.0.iter().filter(|member| member.column != SIDECAR);
        cells.map(|member| (member.column as usize, member.file as usize))
    }

    pub(super) fn sidecars(self) -> impl Iterator<Item = usize> {
        let sidecars = self.0.iter().filter(|member| member.column == SIDECAR);
        sidecars.map(|member| member.file as usize)
    }

    pub(super) fn all_files(self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|member| member.file as usize)
    }
}

impl Samples {
    /// One sample for each of `videos`, with nothing else in it.
    pub(super) fn single(videos: &[u32], medium: Medium) -> Self {
        let members = (0..).zip(videos).map(|(sample, &file)| Member { sample, file, column: 0 });
        Self {
            members: members.collect(),
            starts: (0..=videos.len() as u32).collect(),
            columns: [medium.column().to_owned()].into(),
            key_end: KeyEnd::LastDot,
            medium,
        }
    }

    /// One sample for each of `videos`, or in a WebDataset for each key.
    pub(super) fn grouped(tree: &FileTree, videos: &[u32], medium: Medium) -> Self {
        let name = |file: u32| tree.name(file as usize);
        let others = tree.visible().filter(|file| !medium.takes(tree.name(*file)));
        let key_end = KeyEnd::of(
            videos.iter().filter(|file| tree.is_in_tar(**file as usize)).map(|file| name(*file)),
            others.clone().filter(|file| tree.is_in_tar(*file)).map(|file| tree.name(file)),
        );
        // A tar's samples keep their stored order. The others come first, by name.
        let mut ordered = videos.to_vec();
        ordered
            .sort_unstable_by_key(|file| (tree.tar_member(*file as usize), composed(name(*file))));
        let mut samples = Self { key_end, ..Self::single(&ordered, medium) };
        drop(ordered);
        samples.join_cameras(tree);
        for file in others {
            samples.attach(tree, file, videos.len());
        }
        samples.members.sort_by_key(|member| member.sample);
        samples.starts.truncate(1);
        let mut end = 0;
        for members in samples.members.chunk_by(|a, b| a.sample == b.sample) {
            end += members.len() as u32;
            samples.starts.push(end);
        }
        samples
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub(super) fn get(&self, index: usize) -> Sample<'_> {
        Sample(&self.members[self.starts[index] as usize..self.starts[index + 1] as usize])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Sample<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Whether any sample has more than one file, or a column other than `video`.
    pub(super) fn has_groups(&self) -> bool {
        self.members.len() > self.len() || self.key_end != KeyEnd::LastDot
    }

    /// Sorts the videos by key, and puts those with one key and different cameras in one sample.
    /// `a.mp4` and `a.mkv` stay two samples.
    fn join_cameras(&mut self, tree: &FileTree) {
        let Self { members, columns, key_end, .. } = self;
        let parts = |member: &Member| key_and_camera(tree, member.file, *key_end);
        members.sort_unstable_by_key(|member| (parts(member).0, member.sample));
        for with_key in members.chunk_by_mut(|a, b| parts(a).0 == parts(b).0) {
            for index in 0..with_key.len() {
                let (earlier, member) = (&with_key[..index], with_key[index]);
                let column = match parts(&member).1 {
                    "" => 0,
                    camera => columns.insert_full(column_name(camera)).0 as u32,
                };
                let is_free = |sample: &u32| {
                    !earlier.iter().any(|other| other.sample == *sample && other.column == column)
                };
                let sample = earlier.iter().map(|other| other.sample).find(is_free);
                with_key[index] =
                    Member { sample: sample.unwrap_or(member.sample), column, ..member };
            }
        }
    }

    /// Adds a file that is not a video to the samples that it belongs to, if there are any. The
    /// first members are the `videos`, sorted by key.
    fn attach(&mut self, tree: &FileTree, file: usize, videos: usize) {
        let name = tree.name(file);
        let is_sidecar = has_extension(name, &["txt", "json", "cls"]);
        if !is_sidecar && !tree.is_in_tar(file) {
            return;
        }
        let Some((key, owners)) = self.find_owners(tree, file, &self.members[..videos]) else {
            return;
        };
        let suffix = name[key.len()..].trim_start_matches('.');
        let column = match suffix {
            _ if is_sidecar => SIDECAR,
            "" => return,
            _ => self.columns.insert_full(column_name(suffix)).0 as u32,
        };
        for sample in owners {
            self.members.push(Member { sample, file: file as u32, column });
        }
    }

    /// The key in a file's name, and the samples that have it.
    ///
    /// `a.txt`, `a.mp4.txt` and yt-dlp's `a.info.json` all belong to `a.mp4`. In a tar, so does
    /// `a.depth.png`.
    fn find_owners<'a>(
        &self,
        tree: &'a FileTree,
        file: usize,
        videos: &[Member],
    ) -> Option<(&'a str, Vec<u32>)> {
        let key_of = |member: &Member| key_and_camera(tree, member.file, self.key_end).0;
        let name = tree.name(file);
        let mut key = stem(name);
        while !key.is_empty() {
            let wanted = composed(key);
            let first = videos.partition_point(|video| key_of(video) < wanted);
            let with_key = videos[first..].iter().take_while(|video| key_of(video) == wanted);
            let mut owners: Vec<u32> = with_key.map(|video| video.sample).collect();
            if !owners.is_empty() {
                owners.sort_unstable();
                owners.dedup();
                return Some((key, owners));
            }
            let is_download_record = name[key.len()..] == *".json" && key.ends_with(".info");
            if !(tree.is_in_tar(file) || self.medium.takes(key) || is_download_record) {
                break;
            }
            key = stem(key);
        }
        None
    }
}

fn key_and_camera(tree: &FileTree, video: u32, key_end: KeyEnd) -> (Cow<'_, str>, &str) {
    let end = if tree.is_in_tar(video as usize) { key_end } else { KeyEnd::LastDot };
    let (key, camera) = end.split(tree.name(video as usize));
    (composed(key), camera)
}
