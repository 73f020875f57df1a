//! `/jmx`: figures as the JSON that Hadoop makes of its MBeans.

use axum::response::Response;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::rest::{Fault, Format, Params, Root, machine_name};

/// The beans that a request asks for.
pub(crate) struct Beans {
    service: &'static str,
    pattern: Pattern,
    /// With `get`, the only one to give.
    attribute: Option<String>,
    host: String,
    found: Vec<Value>,
}

/// A JMX `ObjectName` with wildcards.
struct Pattern {
    domain: WildMatch,
    properties: Vec<(String, WildMatch)>,
    allows_others: bool,
}

/// JMX's patterns are short, and each is tried on every queue.
const LONGEST_PATTERN: usize = 1024;

impl Beans {
    pub(crate) fn wanted(service: &'static str, params: &Params) -> Result<Beans, Fault> {
        let wrong = || Fault::bad_request("Use qry=Hadoop:service=S,name=N with any wildcards, or get=BEAN::ATTRIBUTE");
        let (name, attribute) = match params.text("get") {
            Some(get) => get.split_once("::").map(|(name, one)| (name, Some(one.to_owned()))).ok_or_else(wrong)?,
            None => (params.text("qry").unwrap_or("*:*"), None),
        };
        let pattern = Pattern::parse(name).ok_or_else(wrong)?;
        Ok(Beans { service, pattern, attribute, host: machine_name(), found: Vec::new() })
    }

    /// `attributes` is called only if the bean is wanted, and gives an object.
    pub(crate) fn add(&mut self, name: &str, attributes: impl FnOnce() -> Value) {
        let properties = format!("service={},name={name}", self.service);
        if !self.pattern.matches("Hadoop", &properties) {
            return;
        }
        let mut bean = attributes();
        (bean["tag.Context"], bean["tag.Hostname"]) = ("yarn".into(), self.host.as_str().into());
        if let Some(attribute) = &self.attribute {
            bean = match bean.get(attribute) {
                Some(value) => json!({attribute: value}),
                None => json!({"result": "ERROR", "message": format!("No attribute with name {attribute} was found.")}),
            };
        }
        (bean["name"], bean["modelerType"]) = (format!("Hadoop:{properties}").into(), name.into());
        self.found.push(bean);
    }

    pub(crate) fn reply(self) -> Response {
        Format::Json.reply(Root::Bare("jmx"), &Value::from_iter([("beans", self.found)]))
    }
}

impl Pattern {
    fn parse(name: &str) -> Option<Pattern> {
        let (domain, list) = name.split_once(':').filter(|_| name.len() <= LONGEST_PATTERN)?;
        let property = |text: &str| text.split_once('=').map(|(key, value)| (key.to_owned(), WildMatch::new(value)));
        Some(Pattern {
            domain: WildMatch::new(domain),
            properties: list.split(',').filter(|&text| text != "*").map(property).collect::<Option<_>>()?,
            allows_others: list.split(',').any(|text| text == "*"),
        })
    }

    fn matches(&self, domain: &str, properties: &str) -> bool {
        let own = || properties.split(',').filter_map(|text| text.split_once('='));
        let has = |(key, wanted): &(String, WildMatch)| own().any(|(own, value)| own == key && wanted.matches(value));
        self.domain.matches(domain)
            && self.properties.iter().all(has)
            && (self.allows_others || own().count() == self.properties.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_jmx() {
        let matches = |text| Pattern::parse(text).unwrap().matches("Hadoop", "service=RM,name=QueueMetrics,q0=root");
        for text in ["*:*", "Had*:*", "Hadoop:q0=root,name=Queue*,service=R?", "Hadoop:*,name=QueueMetrics"] {
            assert!(matches(text), "{text}");
        }
        for text in ["java.lang:*", "Hadoop:service=RM,name=*", "Hadoop:q1=*,*", "Hadoop:name=Queue,*"] {
            assert!(!matches(text), "{text}");
        }
        assert!(Pattern::parse("Hadoop").is_none() && Pattern::parse("Hadoop:name").is_none());
    }
}
