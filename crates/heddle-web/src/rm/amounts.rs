//! Resources and counts, as Hadoop's REST routes write them.

use std::fmt::Display;

use heddle_model::{Resource, ResourceTypes};
use heddle_wire::proto;
use serde::{Serialize, Serializer};

use crate::rest::{Fault, Field};

#[derive(Clone, Copy)]
pub(super) struct Amounts<'a>(pub(super) Resource, pub(super) &'a ResourceTypes);

/// Where there is no limit, Hadoop gives the largest `int`.
pub(super) fn limit(count: Option<usize>) -> i32 {
    count.and_then(|count| count.try_into().ok()).unwrap_or(i32::MAX)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    memory: i64,
    v_cores: i64,
    resource_informations: Details<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details<'a> {
    resource_information: Vec<Detail<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Detail<'a> {
    name: &'a str,
    resource_type: &'static str,
    units: &'a str,
    value: i64,
}

impl Serialize for Amounts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Amounts(resource, types) = self;
        let details = types.all().iter().zip(resource.amounts()).map(|(kind, &value)| Detail {
            name: &kind.name,
            resource_type: "COUNTABLE",
            units: &kind.unit,
            value,
        });
        let resource_informations = Details { resource_information: details.collect() };
        Summary { memory: resource.memory(), v_cores: resource.vcores(), resource_informations }.serialize(serializer)
    }
}

/// The same as a map from each type's name, the way that JAXB writes one.
pub(super) struct ByName<'a>(pub(super) Resource, pub(super) &'a ResourceTypes);

/// A value as the text that it prints as.
pub(super) struct Shown<T>(pub(super) T);

impl Serialize for ByName<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Entry<'a> {
            key: &'a str,
            value: i64,
        }
        let entries = self.1.all().iter().zip(self.0.amounts()).map(|(kind, &value)| Entry { key: &kind.name, value });
        serializer.collect_map([("entry", entries.collect::<Vec<_>>())])
    }
}

impl<T: Display> Serialize for Shown<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// An amount that is absent is zero. The details count only for the types beyond memory and cores.
pub(super) fn read(field: &Field, types: &ResourceTypes) -> Result<Resource, Fault> {
    let (memory, vcores) = (field.get("memory").parsed()?, field.get("vCores").parsed()?);
    let mut size = proto::Resource { memory_mib: memory, vcores, custom: Vec::new() };
    for detail in field.get("resourceInformations").get("resourceInformation").items() {
        let (name, units) = (detail.get("name").required()?, detail.get("units").text()?);
        size.custom.push(proto::CustomAmount { name, amount: detail.get("value").parsed()?, units });
    }
    size.read(types).map_err(|why| field.wrong(format_args!("is not valid: {why}")))
}
