//! The text of a PDF. Anyone may have made it, so the parser gets a thread of its own and little time.

use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, oneshot};

const DEADLINE: Duration = Duration::from_secs(20);
/// The parser recurses, and an overflow would end the process.
const STACK_BYTES: usize = 32 << 20;
const DAMAGED: &str = "it is damaged or needs a password";
const TOO_SLOW: &str = "it took too long";

/// A thread cannot be stopped from outside, so this bounds those that run on past their deadline.
static PARSERS: Semaphore = Semaphore::const_new(2);

pub(crate) struct Excerpt {
    pub text: String,
    /// Whether no page was left out.
    pub whole: bool,
}

/// Reads pages until there are more than `most_bytes`. An error says why there is no text.
pub(crate) async fn text(bytes: Vec<u8>, most_bytes: usize) -> Result<Excerpt, &'static str> {
    let reading = async {
        let (permit, (done, result)) = (PARSERS.acquire().await, oneshot::channel());
        let until = Instant::now() + DEADLINE / 2;
        let parse = move || {
            let _permit = permit;
            _ = done.send(extract(&bytes, most_bytes, until));
        };
        let thread = std::thread::Builder::new().name("pdf".into()).stack_size(STACK_BYTES);
        thread.spawn(parse).map_err(|_| "the bot is too busy")?;
        // A panic drops the sender.
        result.await.unwrap_or(Err(DAMAGED))
    };
    tokio::time::timeout(DEADLINE, reading).await.unwrap_or(Err(TOO_SLOW))
}

#[cfg(feature = "pdf")]
fn extract(bytes: &[u8], most_bytes: usize, until: Instant) -> Result<Excerpt, &'static str> {
    /// What one compressed stream may grow to.
    const LARGEST_STREAM: usize = 8 << 20;
    let options = lopdf::LoadOptions { max_decompressed_size: Some(LARGEST_STREAM), ..Default::default() };
    let document = lopdf::Document::load_mem_with_options(bytes, options).map_err(|_| DAMAGED)?;
    let pages = document.get_pages();
    let (mut text, mut read) = (String::new(), 0);
    for page in pages.keys() {
        if text.len() > most_bytes || Instant::now() > until {
            break;
        }
        if let Ok(words) = document.extract_text_with_limit(&[*page], LARGEST_STREAM) {
            text += &words;
            read += 1;
        }
    }
    match read {
        0 if Instant::now() > until => Err(TOO_SLOW),
        0 => Err(DAMAGED),
        _ if text.trim().is_empty() => Err("it holds no text, as with a scan"),
        _ => Ok(Excerpt { text, whole: read == pages.len() }),
    }
}

#[cfg(not(feature = "pdf"))]
fn extract(_: &[u8], _: usize, _: Instant) -> Result<Excerpt, &'static str> {
    Err("this build does not read PDF")
}
