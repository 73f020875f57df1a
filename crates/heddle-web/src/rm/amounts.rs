//! Resources and counts, as Hadoop's REST routes write them.

use heddle_model::{Resource, ResourceTypes};
use serde::{Serialize, Serializer};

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
