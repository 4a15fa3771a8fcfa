//! Turns the body of a response into text for the model.

use std::collections::HashMap;

use encoding_rs::{Encoding, UTF_8};
use htmd::{
    Element, HtmlToMarkdown,
    element_handler::Handlers,
    options::{NestingDepthLimit, Options},
};
use url::Url;

use crate::tool::ToolError;

/// The converter recurses.
const DEEPEST: usize = 128;
/// Parsing takes the square of the nesting, and cannot be interrupted.
const MOST_UNCLOSED: usize = 500;
const MOST_TAGS: usize = 40_000;
const NEVER_CLOSED: &str =
    "area base br col dd dt embed hr img input li link meta option p param source td th tr track wbr";
const SKIPPED: [&str; 9] =
    ["script", "style", "template", "svg", "iframe", "nav", "select", "button", "canvas"];
pub(super) const CUT: &str = "\n\n[the rest of the page is over the limit]";

/// HTML as Markdown, and other text as it is.
pub(super) fn text(body: &[u8], content_type: &str, url: &Url) -> Result<String, ToolError> {
    let start = String::from_utf8_lossy(body.get(..1024).unwrap_or(body)).to_lowercase();
    let is_html = content_type.contains("html") || content_type.is_empty() && start.contains("<html");
    let encoding =
        charset(content_type).or_else(|| charset(&start).filter(|_| is_html).map(Encoding::output_encoding));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(body);
    if is_html {
        markdown(&text, url.clone())
    } else if text.contains('\0') || text.starts_with("%PDF") {
        Err(ToolError(format!("That is not text, but {}.", crate::text::one_line(content_type, 80))))
    } else {
        Ok(text.into())
    }
}

fn charset(declaration: &str) -> Option<&'static Encoding> {
    let label = declaration.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    Encoding::for_label(label.split(['"', '\'', ';', ' ', '/', '>']).next()?.as_bytes())
}

fn markdown(html: &str, url: Url) -> Result<String, ToolError> {
    // A link is made absolute, so that the model can fetch it as it stands.
    let link = move |handlers: &dyn Handlers, element: &Element| {
        let words = handlers.walk_children_content(element.node, element.context);
        let href = element.node.attr("href").filter(|href| !href.starts_with('#'));
        let target = href.and_then(|href| url.join(&href).ok()).filter(|it| it.scheme().starts_with("http"));
        Some(match target.filter(|_| !words.trim().is_empty()) {
            Some(target) => {
                format!("[{}]({target})", Vec::from_iter(words.split_whitespace()).join(" ")).into()
            }
            None => words.into(),
        })
    };
    let picture = |_: &dyn Handlers, element: &Element| Some(element.node.attr("alt")?.to_string().into());
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Omit(DEEPEST),
        pad_table_cells: false,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        bare_pre_as_code_block: true,
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder().options(options).scripting_enabled(false);
    let converter =
        converter.skip_tags(SKIPPED.into()).add_handler(vec!["a"], link).add_handler(vec!["img"], picture);
    let part = affordable(html);
    Ok(converter.build().convert(part)? + if part.len() < html.len() { CUT } else { "" })
}

/// The page up to where it has too many tags, or leaves too many of one kind open.
fn affordable(html: &str) -> &str {
    let (mut unclosed, mut tags) = (HashMap::<String, usize>::new(), 0);
    for (at, _) in html.match_indices('<') {
        let tag = html.get(at + 1..).unwrap_or_default();
        let name = tag.strip_prefix('/').unwrap_or(tag).chars().take_while(char::is_ascii_alphanumeric);
        let name = name.take(16).collect::<String>().to_ascii_lowercase();
        if !name.starts_with(char::is_alphabetic) {
            continue;
        }
        // SVG shapes close themselves.
        let counts = !NEVER_CLOSED.split(' ').chain(["path", "use", "rect", "circle"]).any(|it| it == name);
        let open = unclosed.entry(name).or_default();
        if tag.starts_with('/') {
            *open = open.saturating_sub(1);
        } else {
            (*open, tags) = (*open + usize::from(counts), tags + 1);
        }
        if *open > MOST_UNCLOSED || tags > MOST_TAGS {
            return html.get(..at).unwrap_or_default();
        }
    }
    html
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &[u8], content_type: &str) -> Result<String, ToolError> {
        text(body, content_type, &"https://example.com/a/b".parse().unwrap())
    }

    #[test]
    fn the_charset_comes_from_the_header_or_the_page() {
        assert_eq!(read(b"caf\xe9", "text/plain; charset=\"iso-8859-1\"").unwrap(), "café");
        assert_eq!(read(b"<meta charset=shift_jis><p>\x8a\xbf", "text/html").unwrap(), "漢");
        assert!(read(b"\0\x01", "application/zip").is_err());
    }

    #[test]
    fn endless_nesting_is_cut() {
        for tag in ["<div>", "<blockquote>", "<ul><li>", "<table><tr><td>", "<b><a href=x>"] {
            let page = read(format!("top{}", tag.repeat(100_000)).as_bytes(), "text/html").unwrap();
            assert!(page.starts_with("top") && page.ends_with(CUT), "{tag}");
        }
    }
}
