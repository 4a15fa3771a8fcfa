//! Reads and changes one file.

use std::io::{Read, Seek, SeekFrom, Write};

use cap_std::fs::{File, OpenOptions};

use super::place::{Place, open};
use crate::{
    history::Image,
    tool::{ToolError, ToolOutput},
    tools::paging,
};

/// The largest file that is written, edited or searched. Reading goes by pages, and has no limit.
const LARGEST: usize = 4 << 20;

pub(super) fn read(place: &Place, offset: u64, page_bytes: usize) -> Result<ToolOutput, ToolError> {
    let mut file = open(&place.root, &place.inner, OpenOptions::new().read(true))?;
    let total = file.metadata()?.len();
    let mut bytes_at = |offset, most: usize| {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(offset))?;
        (&file).take(most as u64).read_to_end(&mut bytes).map(|_| bytes)
    };
    if Image::new(&bytes_at(0, 16)?).is_some() {
        let image = Image::new(&bytes_at(0, Image::MAX_BYTES + 1)?).ok_or_else(|| {
            ToolError(format!("The picture has {total} bytes, and the limit is {}.", Image::MAX_BYTES))
        })?;
        return Ok(ToolOutput { images: vec![image], ..ToolOutput::text("[picture]") });
    }
    let window = bytes_at(offset.min(total), page_bytes)?;
    if window.contains(&0) {
        return Err(ToolError(format!("That is neither UTF-8 text nor a picture. It has {total} bytes.")));
    }
    paging::page(&window, offset, total).map(Into::into)
}

pub(super) fn write(place: &Place, content: &str) -> Result<String, ToolError> {
    within_limit(content.len())?;
    place.inner.parent().map(|folder| place.root.create_dir_all(folder)).transpose()?;
    replace(open(&place.root, &place.inner, OpenOptions::new().write(true).create(true))?, content)?;
    Ok(format!("Wrote {} bytes.", content.len()))
}

pub(super) fn edit(place: &Place, old: &str, new: &str) -> Result<String, ToolError> {
    let file = open(&place.root, &place.inner, OpenOptions::new().read(true).write(true))?;
    let text = whole_text(&file)?;
    // Models write \n, whatever the file has.
    let is_crlf = text.contains("\r\n") && !old.contains('\r') && !new.contains('\r');
    let [old, new] = [old, new].map(|it| if is_crlf { it.replace('\n', "\r\n") } else { it.into() });
    match text.matches(&old).count() {
        0 => Err(ToolError("`old` is not in the file. Read it, and copy the text exactly.".into())),
        1 => {
            let edited = text.replacen(&old, &new, 1);
            within_limit(edited.len())?;
            replace(file, &edited).map(|()| "Edited.".into())
        }
        count => {
            Err(ToolError(format!("`old` is in the file {count} times. Give more of the text around it.")))
        }
    }
}

pub(super) fn whole_text(file: &File) -> Result<String, ToolError> {
    within_limit(file.metadata()?.len().try_into()?)?;
    let mut text = String::new();
    file.take(LARGEST as u64 + 1).read_to_string(&mut text)?;
    within_limit(text.len()).map(|()| text)
}

fn within_limit(bytes: usize) -> Result<(), ToolError> {
    (bytes <= LARGEST).then_some(()).ok_or_else(|| ToolError("The limit for a file is 4 MiB.".into()))
}

/// In place, so that the file keeps its mode and its links.
fn replace(mut file: File, content: &str) -> Result<(), ToolError> {
    file.rewind()?;
    file.write_all(content.as_bytes())?;
    file.set_len(content.len() as u64)?;
    Ok(file.sync_data()?)
}
