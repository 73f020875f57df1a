//! Our messages against the descriptors in Hadoop's jars.
//!
//! Names are our own, so messages are paired by where they are used: by method, then by field number.

use std::collections::{BTreeSet, HashMap};

use prost::Message;
use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto, FileDescriptorSet};

use crate::support::java;

/// The messages that no method takes or gives.
const ROOTS: [(&str, &str); 17] = [
    ("CallHeader", "common.RpcRequestHeaderProto"),
    ("CallTarget", "common.RequestHeaderProto"),
    ("ReplyHeader", "common.RpcResponseHeaderProto"),
    ("Introduction", "common.IpcConnectionContextProto"),
    ("Sasl", "common.RpcSaslProto"),
    ("CredentialsFile", "common.CredentialsProto"),
    ("MasterTokenIdentifier", "yarn.AMRMTokenIdentifierProto"),
    ("NodeTokenIdentifier", "yarn.NMTokenIdentifierProto"),
    ("ContainerTokenIdentifier", "yarn.ContainerTokenIdentifierProto"),
    ("ClientTokenIdentifier", "yarn.ClientToAMTokenIdentifierProto"),
    ("StoredDelegationToken", "yarn.RMDelegationTokenIdentifierDataProto"),
    ("StoredApp", "yarn.ApplicationStateDataProto"),
    ("StoredAttempt", "yarn.ApplicationAttemptStateDataProto"),
    ("StoredMasterKeys", "yarn.AMRMTokenSecretManagerStateProto"),
    ("StoredEpoch", "yarn.EpochProto"),
    ("StoredVersion", "yarn.VersionProto"),
    ("Leader", "yarn.ActiveRMInfoProto"),
];

#[derive(Default)]
struct Schema {
    messages: HashMap<String, DescriptorProto>,
    enums: HashMap<String, EnumDescriptorProto>,
    /// The request and the reply, by service and method.
    methods: HashMap<String, [String; 2]>,
}

impl Schema {
    fn new(set: &FileDescriptorSet) -> Schema {
        let mut schema = Schema::default();
        for file in &set.file {
            schema.add(&format!(".{}", file.package()), &file.message_type, &file.enum_type);
            for service in &file.service {
                for method in &service.method {
                    let name = format!("{}.{}", service.name().trim_end_matches("Service"), method.name());
                    schema.methods.insert(name, [method.input_type(), method.output_type()].map(str::to_owned));
                }
            }
        }
        schema
    }

    fn add(&mut self, scope: &str, messages: &[DescriptorProto], enums: &[EnumDescriptorProto]) {
        self.enums.extend(enums.iter().map(|found| (format!("{scope}.{}", found.name()), found.clone())));
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.add(&name, &message.nested_type, &message.enum_type);
            self.messages.insert(name, message.clone());
        }
    }

    /// Everything about a field that shows on the wire or to its reader.
    fn shape(&self, field: &FieldDescriptorProto) -> String {
        let mut shape = format!("{:?} {:?}", field.label(), field.r#type());
        if field.options.as_ref().is_some_and(|options| options.packed()) {
            shape += " packed";
        }
        match (field.r#type(), field.default_value()) {
            (Type::Enum, default) => {
                let values = &self.enums[field.type_name()].value;
                let default = values.iter().find(|value| value.name() == default).unwrap_or(&values[0]).number();
                let numbers: BTreeSet<_> = values.iter().map(|value| value.number()).collect();
                format!("{shape} {numbers:?} = {default}")
            }
            (_, "") | (Type::Bool, "false") | (Type::Int32 | Type::Int64, "0") => shape,
            (_, default) => format!("{shape} = {default:?}"),
        }
    }
}

fn mismatches(ours: &FileDescriptorSet, theirs: &FileDescriptorSet) -> Vec<String> {
    let (ours, theirs) = (Schema::new(ours), Schema::new(theirs));
    let mut found = Vec::new();
    let mut pending = ROOTS.map(|(our, their)| (format!(".heddle.{our}"), format!(".hadoop.{their}"))).to_vec();
    for (method, types) in &ours.methods {
        match theirs.methods.get(method) {
            Some(their_types) => pending.extend(types.clone().into_iter().zip(their_types.clone())),
            None => found.push(format!("Hadoop has no method {method}")),
        }
    }
    let mut compared = BTreeSet::new();
    while let Some((name, their_name)) = pending.pop() {
        if !compared.insert((name.clone(), their_name.clone())) {
            continue;
        }
        let (fields, their_fields) = (&ours.messages[&name].field, &theirs.messages[&their_name].field);
        for field in fields {
            let place = format!("{name}.{}", field.name());
            let Some(their) = their_fields.iter().find(|their| their.number == field.number) else {
                found.push(format!("{place}: {their_name} has no field {}", field.number()));
                continue;
            };
            let (shape, their_shape) = (ours.shape(field), theirs.shape(their));
            if shape != their_shape {
                found.push(format!("{place} is {shape}, but {their_name}.{} is {their_shape}", their.name()));
            } else if field.r#type() == Type::Message {
                pending.push((field.type_name().to_owned(), their.type_name().to_owned()));
            }
        }
        for their in their_fields.iter().filter(|their| their.label().as_str_name() == "LABEL_REQUIRED") {
            if fields.iter().all(|field| field.number != their.number) {
                found.push(format!("{name} lacks the required {their_name}.{}", their.name()));
            }
        }
    }
    let unreached = ours.messages.keys().filter(|name| compared.iter().all(|(ours, _)| ours != *name));
    found.extend(unreached.map(|name| format!("{name} was compared with nothing")));
    found
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn every_field_is_as_in_hadoop() {
    let ours = FileDescriptorSet::decode(&include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"))[..]).unwrap();
    let output = java("Descriptors.java").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let theirs = FileDescriptorSet::decode(&output.stdout[..]).unwrap();
    assert_eq!(mismatches(&ours, &theirs), Vec::<String>::new());

    let faults: [fn(&mut FieldDescriptorProto); 5] = [
        |field| field.number = Some(99),
        |field| field.set_type(Type::Int32),
        |field| field.label = Some(3),
        |field| field.default_value = Some("EXECUTION_OPPORTUNISTIC".to_owned()),
        |field| field.type_name = Some(".heddle.ContainerState".to_owned()),
    ];
    for fault in faults {
        let mut faulty = ours.clone();
        let mut messages = faulty.file.iter_mut().flat_map(|file| &mut file.message_type);
        fault(&mut messages.find(|message| message.name() == "ExecutionWish").unwrap().field[0]);
        let found = mismatches(&faulty, &theirs);
        assert!(matches!(&found[..], [only] if only.starts_with(".heddle.ExecutionWish.execution")), "{found:?}");
    }
}
