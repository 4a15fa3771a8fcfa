//! Finds skill files, and notices when anything that they depend on has changed.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

/// Collections sort their skills into folders by category.
const DEEPEST: usize = 3;

#[derive(Default, PartialEq)]
pub(super) struct Snapshot {
    pub files: Vec<PathBuf>,
    stamp: u64,
}

impl Snapshot {
    pub fn of(folders: &[PathBuf]) -> Self {
        let (mut files, mut stamp) = (Vec::new(), DefaultHasher::new());
        folders.iter().for_each(|folder| collect(folder, 0, &mut files, &mut stamp));
        // A program that is installed later changes its folder, and may make a skill fit.
        for folder in
            std::env::var_os("PATH").iter().flat_map(std::env::split_paths).filter(|_| !files.is_empty())
        {
            stamp_file(&folder, &mut stamp);
        }
        Self { files, stamp: stamp.finish() }
    }
}

/// Gives whether the file exists.
fn stamp_file(path: &Path, stamp: &mut DefaultHasher) -> bool {
    fs::metadata(path).map(|file| (file.len(), file.modified().ok()).hash(stamp)).is_ok()
}

fn collect(folder: &Path, depth: usize, files: &mut Vec<PathBuf>, stamp: &mut DefaultHasher) {
    let usual = folder.join("SKILL.md");
    if depth > 0 && stamp_file(&usual, stamp) {
        return files.push(usual);
    }
    let mut entries: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    entries.retain(|path| {
        path.file_name()
            .is_some_and(|name| !name.as_encoded_bytes().starts_with(b".") && name != "node_modules")
    });
    entries.sort();
    if let Some(file) =
        entries.iter().find(|path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("skill.md")))
    {
        stamp_file(file, stamp);
        files.push(file.clone());
        if depth > 0 {
            return;
        }
    }
    entries.iter().filter(|_| depth < DEEPEST).for_each(|entry| collect(entry, depth + 1, files, stamp));
}
