//! XML as JAXB maps it to JSON: a field is an element, and a list is that element repeated.

use std::fmt;

use quick_xml::events::{BytesEnd, BytesStart, BytesText, Event};
use quick_xml::{Reader, Writer};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub(super) const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;
const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";
/// Where these begin with the field `type`, it names their class, and is an attribute.
const TYPED: [&str; 2] = ["schedulerInfo", "queue"];
const DEEPEST: usize = 32;

/// Writes JSON that this process has made as the element `name`.
pub(super) fn write(out: &mut Vec<u8>, name: &str, json: &[u8]) {
    let mut json = serde_json::Deserializer::from_slice(json);
    // A tree of queues is as deep as its file says, and was walked to make the JSON.
    json.disable_recursion_limit();
    Element { name, out: &mut Writer::new(out) }.deserialize(&mut json).expect("it is whole JSON");
}

/// The contents of the outermost element, with every leaf as text. No entity is declared or fetched.
pub(super) fn read(text: &str) -> Result<Value, String> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let mut open: Vec<(Map<String, Value>, String)> = Vec::new();
    loop {
        let failed = |error: &dyn fmt::Display| error.to_string();
        let piece = match reader.read_event().map_err(|error| failed(&error))? {
            Event::Start(_) if open.len() == DEEPEST => return Err(format!("it is more than {DEEPEST} elements deep")),
            Event::Start(_) => {
                open.push(Default::default());
                continue;
            }
            Event::End(tag) => {
                let (fields, text) = open.pop().unwrap_or_default();
                let Some((siblings, _)) = open.last_mut() else { return Ok(fields.into()) };
                let name = tag.local_name().as_ref().to_owned();
                add(siblings, name, if fields.is_empty() { text.into() } else { fields.into() });
                continue;
            }
            Event::Text(text) => text.xml10_content().into_owned(),
            Event::CData(text) => text.xml10_content().into_owned(),
            Event::GeneralRef(name) => {
                quick_xml::escape::unescape(&format!("&{};", &*name)).map_err(|error| failed(&error))?.into_owned()
            }
            Event::DocType(_) => return Err("it has a DOCTYPE".to_owned()),
            Event::Eof => return Err("it is cut short".to_owned()),
            _ => continue,
        };
        open.last_mut().into_iter().for_each(|(_, text)| text.push_str(&piece));
    }
}

fn add(fields: &mut Map<String, Value>, name: String, value: Value) {
    match fields.entry(name).or_insert(Value::Null) {
        place @ Value::Null => *place = value,
        Value::Array(earlier) => earlier.push(value),
        earlier => *earlier = vec![earlier.take(), value].into(),
    }
}

struct Element<'a, 'out> {
    name: &'a str,
    out: &'a mut Writer<&'out mut Vec<u8>>,
}

impl Element<'_, '_> {
    fn put(&mut self, event: Event) {
        self.out.write_event(event).expect("memory takes any write");
    }

    fn text<E>(mut self, text: &str) -> Result<(), E> {
        self.put(Event::Start(BytesStart::new(self.name)));
        self.put(Event::Text(BytesText::new(text)));
        self.put(Event::End(BytesEnd::new(self.name)));
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Element<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Element<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.text(&value.to_string())
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.text(&value.to_string())
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.text(&value.to_string())
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.text(&format!("{value:?}"))
    }

    /// XML has no way to write some characters, and one of them in an app's name would spoil a whole listing.
    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        let is_barred = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
        if value.contains(is_barred) { self.text(&value.replace(is_barred, "\u{fffd}")) } else { self.text(value) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Element { name: self.name, out: self.out })?.is_some() {}
        Ok(())
    }

    /// The keys are all Hadoop's names of fields, so none has an escape.
    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        let (mut start, mut key) = (BytesStart::new(self.name), fields.next_key::<&str>()?);
        if key == Some("type") && TYPED.contains(&self.name) {
            start.extend_attributes([("xmlns:xsi", SCHEMA_INSTANCE), ("xsi:type", fields.next_value()?)]);
            key = fields.next_key()?;
        }
        self.put(Event::Start(start));
        while let Some(name) = key {
            fields.next_value_seed(Element { name, out: self.out })?;
            key = fields.next_key()?;
        }
        self.put(Event::End(BytesEnd::new(self.name)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_reads_back_as_text() {
        let mut out = Vec::new();
        write(&mut out, "queue", br#"{"type":"leaf","a":[1,2.0],"b":{"c":"<&\u001b>"},"d":null,"e":[],"f":true}"#);
        let text = String::from_utf8(out).unwrap();
        assert!(text.contains(r#" xsi:type="leaf"><a>1</a>"#), "{text}");
        assert_eq!(read(&text), Ok(json!({"a": ["1", "2.0"], "b": {"c": "<&\u{fffd}>"}, "f": "true"})));
        assert_eq!(read("<r><a><![CDATA[<]]>&#x41; </a><b/></r>"), Ok(json!({"a": "<A ", "b": ""})));
    }

    #[test]
    fn entities_and_endless_depth_are_refused() {
        let entity = r#"<!DOCTYPE r [<!ENTITY e "x">]><r>&e;</r>"#;
        for text in [entity, "<r>&e;</r>", "<r><a></r>", "<r>", "", &"<r>".repeat(100_000)] {
            assert!(read(text).is_err(), "{text:.40}");
        }
    }
}
