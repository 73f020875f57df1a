//! Lists the properties of one XML file and of the files that it includes, as Hadoop's `Configuration` does.
//!
//! Elements match by local name at any depth, so namespaces and nested `<configuration>` elements make no difference.

use std::path::{Path, PathBuf};

use roxmltree::{Document, Error, Node, ParsingOptions};

use crate::problem::{Origin, Problem, quoted};
use crate::text::{MAX_FILE_BYTES, Text};

const MAX_ELEMENT_DEPTH: usize = 64;
const MAX_INCLUDE_DEPTH: usize = 16;
const MAX_FILES: usize = 256;
const MAX_NODES: u32 = 2_000_000;
const MAX_ENTITIES: usize = 256;
/// The most text that a file may come to with its includes, or with its entities.
const MAX_TOTAL_BYTES: usize = 4 * MAX_FILE_BYTES;
/// The parser's own limit on the references that one reference may lead to.
const MAX_NESTED_REFERENCES: usize = 256;

pub(crate) struct Property {
    pub(crate) key: String,
    /// An empty `<value>` sets nothing, though the property can still be final.
    pub(crate) value: Option<String>,
    pub(crate) is_final: bool,
    pub(crate) origin: Origin,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) properties: Vec<Property>,
    pub(crate) warnings: Vec<Problem>,
    top: PathBuf,
    /// The chain of includes that led to the file being read.
    open: Vec<PathBuf>,
    files: usize,
    bytes: usize,
}

impl Listing {
    pub(crate) fn read(path: &Path) -> Result<Listing, Problem> {
        let mut listing = Listing { top: path.to_owned(), ..Listing::default() };
        listing.add_file(path, 0)?;
        Ok(listing)
    }

    fn add_file(&mut self, path: &Path, depth: usize) -> Result<(), Problem> {
        let text = Text::read(path)?;
        self.files += 1;
        self.bytes += text.content.len() + entity_growth(&text.content);
        self.open.push(identity(path));
        self.add_children(&text, parse(&text)?.root(), depth)?;
        self.open.pop();
        Ok(())
    }

    fn add_children(&mut self, text: &Text, parent: Node, depth: usize) -> Result<(), Problem> {
        for element in parent.children().filter(Node::is_element) {
            let origin = text.origin_at(element.range().start);
            if depth == MAX_ELEMENT_DEPTH {
                return Err(origin.problem(format!("elements nest deeper than the limit of {MAX_ELEMENT_DEPTH}")));
            }
            match element.tag_name().name() {
                "include" => self.add_include(text, element, &origin, depth + 1)?,
                "property" => {
                    self.add_property(text, element);
                    self.add_children(text, element, depth + 1)?;
                }
                "name" if parent.tag_name().name() != "property" => {
                    let name = quoted(content(element).trim());
                    self.warnings.push(origin.problem(format!("{name} is ignored; put it in a <property> element")));
                }
                _ => self.add_children(text, element, depth + 1)?,
            }
        }
        Ok(())
    }

    fn add_property(&mut self, text: &Text, element: Node) {
        let mut key = element.attribute("name").map(|name| name.trim().to_owned());
        let mut value = element.attribute("value").map(str::to_owned);
        let mut is_final = element.attribute("final") == Some("true");
        let mut origin = text.origin_at(element.range().start);
        for child in element.children() {
            match child.tag_name().name() {
                "name" => {
                    if let Some(lost) = key.replace(content(child).trim().to_owned()) {
                        let message = "is ignored because another <name> follows it; give each key its own <property>";
                        self.warnings.push(Problem { key: Some(lost), ..origin.problem(message) });
                    }
                    origin = text.origin_at(child.range().start);
                }
                "value" => value = Some(content(child)).filter(|value| !value.is_empty()).or(value),
                "final" => is_final = content(child) == "true",
                _ => {}
            }
        }
        match key.filter(|key| !key.is_empty()) {
            Some(key) => self.properties.push(Property { key, value, is_final, origin }),
            None if value.is_some() => self.warnings.push(origin.problem("this property is ignored; give it a <name>")),
            None => {}
        }
    }

    fn add_include(&mut self, text: &Text, element: Node, origin: &Origin, depth: usize) -> Result<(), Problem> {
        let Some(href) = element.attribute("href") else {
            self.warnings.push(origin.problem("this include is ignored; give it an href"));
            return Ok(());
        };
        let refuse = |reason: String| Err(origin.problem(format!("cannot include {}: {reason}", quoted(href))));
        let Some(target) = local_path(href) else {
            return refuse("only local files can be included; copy it to this machine".to_owned());
        };
        // Hadoop looks on its class path, which is the configuration folder, and then beside the including file.
        let beside = |file: &Path| file.parent().unwrap_or(file).join(&target);
        let Some(path) = [beside(&self.top), beside(&origin.file)].into_iter().find(|path| path.exists()) else {
            return match element.children().find(|child| child.tag_name().name() == "fallback") {
                Some(fallback) => self.add_children(text, fallback, depth),
                None => refuse("there is no such file; create it, or give the include a <fallback/>".to_owned()),
            };
        };
        if self.open.contains(&identity(&path)) {
            refuse("it includes this file in turn; remove one of the includes".to_owned())
        } else if self.open.len() > MAX_INCLUDE_DEPTH {
            refuse(format!("includes nest deeper than the limit of {MAX_INCLUDE_DEPTH}"))
        } else if self.files > MAX_FILES || self.bytes > MAX_TOTAL_BYTES {
            refuse(format!("the includes pass the limit of {MAX_FILES} files or {} MiB", MAX_TOTAL_BYTES >> 20))
        } else {
            self.add_file(&path, depth)
        }
    }
}

pub(crate) fn parse(text: &Text) -> Result<Document<'_>, Problem> {
    if entity_growth(&text.content) > MAX_TOTAL_BYTES {
        return Err(text.origin.problem(format!(
            "its entities pass the limit of {MAX_ENTITIES}, or could expand past {} MiB; use ${{variables}} instead",
            MAX_TOTAL_BYTES >> 20
        )));
    }
    let options = ParsingOptions { allow_dtd: true, nodes_limit: MAX_NODES, ..ParsingOptions::default() };
    Document::parse_with_options(&text.content, options).map_err(|error| {
        let origin = match error {
            Error::UnclosedRootNode | Error::UnexpectedEndOfStream => text.origin_at(text.content.trim_end().len()),
            _ => text.origin.at_line(error.pos().row as usize),
        };
        origin.problem(match error {
            Error::NodesLimitReached => format!("it has more than the limit of {MAX_NODES} XML nodes"),
            Error::NoRootNode => "it has no XML element; an empty configuration is <configuration/>".to_owned(),
            Error::UnexpectedDeclaration(_) => "nothing may come before <?xml ...?>, not even a space".to_owned(),
            Error::MalformedEntityReference(_) => "bad XML: write a plain & as &amp;".to_owned(),
            Error::UnknownEntityReference(name, _) => {
                format!(
                    "this file gives no text for the entity {}; to read another file, use xi:include",
                    quoted(&name)
                )
            }
            error => format!("bad XML: {error}"),
        })
    })
}

/// An element's text, without the comments in it.
pub(crate) fn content(element: Node) -> String {
    element.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect()
}

/// The path in a plain name or a `file:` URI. `None` for a URI of anywhere else.
pub(crate) fn local_path(name: &str) -> Option<PathBuf> {
    let Some(rest) = name.strip_prefix("file:") else {
        return (!name.contains("://")).then(|| name.into());
    };
    match rest.strip_prefix("//") {
        Some(rest) => Some(rest.strip_prefix("localhost").unwrap_or(rest)).filter(|path| path.starts_with('/')),
        None => Some(rest),
    }
    .map(PathBuf::from)
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// An upper bound on the text that entities add. The parser limits their nesting, but not their size or use.
fn entity_growth(content: &str) -> usize {
    let (mut largest, mut nested) = (0, false);
    for (index, (start, _)) in content.match_indices("<!ENTITY").enumerate() {
        if index == MAX_ENTITIES {
            return MAX_TOTAL_BYTES + 1;
        }
        let rest = content[start..].trim_start_matches(|c| c != '"' && c != '\'');
        let literal = rest.chars().next().and_then(|quote| rest[1..].split(quote).next()).unwrap_or_default();
        largest = largest.max(literal.len());
        nested |= literal.contains('&');
    }
    let per_reference = if nested { largest * MAX_NESTED_REFERENCES } else { largest };
    per_reference.saturating_mul(content.matches('&').count()).min(MAX_TOTAL_BYTES + 1)
}
