//! The files that a writer stores beside its shards, under `files/`.
//!
//! Each gets a number before its name, so that it replaces no file that is there, and a check in
//! the manifest.

use super::DatasetWriter;
use crate::base::Result;
use crate::blob::Blob;
use crate::feature::storage::file_name;
use crate::shard::Manifest;
use crate::storage::FileCheck;
use crate::write::stage::Move;

/// How much of a name's end is kept. File systems take 255 bytes.
const MAX_NAME_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct ExternalFiles {
    files: Vec<(Move, FileCheck)>,
    last_number: usize,
}

impl ExternalFiles {
    /// Adds the files to `manifest`, and gives their moves.
    pub(super) fn list_in(self, manifest: &mut Manifest) -> Vec<Move> {
        let mut moves = Vec::new();
        for (file, check) in self.files {
            manifest.files.push(file.target.clone());
            manifest.file_checks.insert(file.target.clone(), check);
            moves.push(file);
        }
        moves
    }
}

impl DatasetWriter {
    /// Stages a copy of `file`, and gives the link to it.
    pub(super) fn store_external(&mut self, file: &Blob, path: &str) -> Result<String> {
        let staged = self.staged_names.next();
        let target = self.free_external_name(path);
        let mut out = self.stage.create(&staged)?;
        let check = FileCheck::of_copy(file, &mut out, self.options.context.cancel())?;
        out.commit()?;
        let staged_file = Move { staged, target: target.clone(), size: file.len() };
        self.external_files.files.push((staged_file, check));
        Ok(target)
    }

    fn free_external_name(&mut self, path: &str) -> String {
        // These would mean something else in a link or a URL.
        let is_special = |c: char| c.is_control() || ":\\?#%*".contains(c);
        let name = file_name(path).replace(is_special, "_");
        let name = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..];
        loop {
            self.external_files.last_number += 1;
            let target = format!("files/{:05}-{name}", self.external_files.last_number);
            if !self.links.is_taken(&target, &self.stage) {
                return target;
            }
        }
    }
}
