use std::fs;
use std::process::Command;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use super::*;
use crate::reader::SITE_FILES;
use crate::write_properties;

/// The body of `core-site.xml`, and the value that it gives `k`. Beside it, `more.xml` sets `k` to `more`.
const CASES: &[(&str, Option<&str>)] = &[
    ("<property><name>\n k \n</name><value> a b </value></property>", Some(" a b ")),
    ("<property><value>a</value><description>d</description><name>k</name></property>", Some("a")),
    ("<property><name>k</name><value>a<!-- x -->&amp;<![CDATA[<b>]]></value></property>", Some("a&<b>")),
    ("<property><name>k</name><value>a\r\nb</value></property>", Some("a\nb")),
    ("<property><name>k</name><value/></property>", None),
    ("<property name='k' value=''/>", Some("")),
    ("<property name='k' value='a'/><property><name>k</name><value></value></property>", Some("a")),
    ("<property name='k' value='a'/><property name='k' value='b'/>", Some("b")),
    ("<property name='k' value='a' final='true'/><property name='k' value='b'/>", Some("a")),
    ("<property><name>k</name><final>true</final></property><property name='k' value='b'/>", None),
    ("<property name='k' value='a'><final>TRUE</final></property><property name='k' value='b'/>", Some("b")),
    ("<configuration><group><property name='k' value='a'/></group></configuration>", Some("a")),
    (
        "<property name='k' value='${a}-${a}'/><property name='a' value='${b}'/><property name='b' value='c'/>",
        Some("c-c"),
    ),
    ("<property name='k' value='${a}${none}${a}'/><property name='a' value='1'/>", Some("1${none}${a}")),
    ("<property name='k' value='${a}${k}'/><property name='a' value='1'/>", Some("${a}${k}")),
    ("<property name='k' value='$a ${} ${a b} ${a'/><property name='a' value='1'/>", Some("$a ${} ${a b} ${a")),
    ("<property name='k' value='${a${b}}'/><property name='b' value='1'/><property name='a1' value='c'/>", Some("c")),
    ("<property name='k' value='${env.CARGO_PKG_NAME} ${env.CARGO_PKG_NAME:-d}'/>", Some("heddle-conf heddle-conf")),
    ("<property name='k' value='${env.NOT_SET:-a-b} ${env.NOT_SET-c} ${env.NOT_SET}'/>", Some("a-b c ${env.NOT_SET}")),
    // Cargo sets this variable, and leaves it empty.
    ("<property name='k' value='[${env.CARGO_PKG_VERSION_PRE:-a}][${env.CARGO_PKG_VERSION_PRE-a}]'/>", Some("[a][]")),
    ("<property name='k' value='${file.separator}'/><property name='file.separator' value='x'/>", Some("/")),
    ("<property name='k' value='${yarn.resourcemanager.admin.address}'/>", Some("0.0.0.0:8033")),
    (
        "<property name='k' value='${fs.defaultFS} ${fs.default.name}'/><property name='fs.default.name' value='a'/>",
        Some("a a"),
    ),
    ("<property name='k' value='a'/><include href='more.xml'/>", Some("more")),
    (
        "<xi:include xmlns:xi='http://www.w3.org/2001/XInclude' href='more.xml'/><property name='k' value='a'/>",
        Some("a"),
    ),
    ("<include href='more.xml'><fallback><property name='k' value='a'/></fallback></include>", Some("more")),
    ("<include href='none.xml'><fallback><property name='k' value='a'/></fallback></include>", Some("a")),
    ("<include href='none.xml'><fallback/></include>", None),
];

fn folder(core_site: impl AsRef<[u8]>) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("core-site.xml"), core_site).unwrap();
    write_properties(&folder.path().join("more.xml"), [("k", "more")]).unwrap();
    folder
}

fn document(body: &str) -> String {
    format!("<configuration>{body}</configuration>")
}

fn load(folder: &TempDir) -> Result<Properties, ConfError> {
    Properties::load(&site_files(folder), &mut Vec::new())
}

fn value(folder: &TempDir) -> Option<String> {
    load(folder).unwrap().get("k").unwrap()
}

#[track_caller]
fn assert_refused(folder: &TempDir, wanted: &str) {
    let error = load(folder).err().expect("an error").to_string();
    assert!(error.contains(wanted), "{error}");
}

fn site_files(folder: &TempDir) -> Vec<PathBuf> {
    SITE_FILES.iter().map(|name| folder.path().join(name)).filter(|file| file.exists()).collect()
}

#[test]
fn each_case_gives_its_value() {
    for (body, wanted) in CASES {
        assert_eq!(value(&folder(document(body))).as_deref(), *wanted, "{body}");
    }
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn hadoop_gives_the_same_values() {
    let folders: Vec<TempDir> = CASES.iter().map(|(body, _)| folder(document(body))).collect();
    let jars = env::var("HEDDLE_HADOOP_JARS").expect("HEDDLE_HADOOP_JARS");
    let output = Command::new("java")
        .args(["-cp", &format!("{jars}/*"), "tests/java/Values.java"])
        .args(folders.iter().map(TempDir::path))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let values = String::from_utf8(output.stdout).unwrap();
    let wanted: Vec<&str> = CASES.iter().map(|(_, value)| value.unwrap_or("null")).collect();
    assert_eq!(values.split_terminator('\0').collect::<Vec<_>>(), wanted);
}

#[test]
fn a_later_file_wins_unless_the_key_is_final() {
    let folder = folder(document("\n<property name='j' value='a'/>\n<property name='k' value='a' final='true'/>"));
    write_properties(&folder.path().join("yarn-site.xml"), [("j", "b"), ("k", "b")]).unwrap();
    let mut warnings = Vec::new();
    let properties = Properties::load(&site_files(&folder), &mut warnings).unwrap();
    assert_eq!(properties.get("j").unwrap().unwrap(), "b");
    assert_eq!(properties.get("k").unwrap().unwrap(), "a");
    let warning = warnings[0].to_string().replace(folder.path().to_str().unwrap(), "");
    assert_eq!(warning, "/yarn-site.xml:8: k: is ignored, because /core-site.xml:3 makes it final");
}

#[test]
fn every_way_of_saving_gives_the_same_value_and_line() {
    let xml = "\n<configuration>\n<property name='k' value='caf\u{e9}'/></configuration>";
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{xml}").encode_utf16().flat_map(to_bytes).collect();
    let latin1 = format!("<?xml version='1.0' encoding='ISO-8859-1'?>{xml}").chars().map(|c| c as u8).collect();
    let texts = [xml.replace('\n', "\r\n"), xml.replace('\n', "\r"), format!("\u{feff}{xml}")];
    let saved: [Vec<u8>; 3] = [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1];
    for bytes in texts.map(String::into_bytes).into_iter().chain(saved) {
        let properties = load(&folder(bytes)).unwrap();
        assert_eq!(properties.get("k").unwrap().unwrap(), "caf\u{e9}");
        assert_eq!(properties.origin("k").unwrap().line, Some(3));
    }
}

#[test]
fn a_broken_file_is_refused_at_its_line() {
    assert_refused(&folder(b"<configuration>\n<!-- caf\xe9 -->"), "core-site.xml:2: this is not UTF-8");
    assert_refused(&folder("<?xml version='1.0' encoding='x'?><a/>"), "core-site.xml:1: \"x\" is no known encoding");
    assert_refused(&folder("<configuration>\n<property>\n</value>"), "core-site.xml:3: bad XML");
    assert_refused(&folder("<configuration>\n<property>\n"), "core-site.xml:2: bad XML");
    assert_refused(&folder(document("\na & b")), "core-site.xml:2: bad XML: write a plain &");
    assert_refused(&folder("\n<?xml version='1.0'?><a/>"), "core-site.xml:2: nothing may come before");
    assert_refused(&folder(""), "no XML element");
    assert_refused(&folder(document("\n<include href='none.xml'/>")), "core-site.xml:2: cannot include \"none.xml\"");
    assert_refused(&folder(document("<include href='http://localhost/a'><fallback/></include>")), "only local files");
    assert_refused(&folder(document("<include href='./core-site.xml'/>")), "includes this file in turn");
}

#[test]
fn an_include_may_be_a_file_uri_or_lie_beside_its_parent() {
    let elsewhere = folder(document("<include href='last.xml'/>"));
    write_properties(&elsewhere.path().join("last.xml"), [("k", "last")]).unwrap();
    let folder = folder(document(&format!("<include href='file://{}/core-site.xml'/>", elsewhere.path().display())));
    assert_eq!(value(&folder).unwrap(), "last");
    assert_eq!(*load(&folder).unwrap().origin("k").unwrap().file, elsewhere.path().join("last.xml"));
}

#[test]
fn entities_expand_within_limits() {
    let with = |entities: &str, value: &str| {
        folder(format!("<!DOCTYPE c [{entities}]><c><property><name>k</name><value>{value}</value></property></c>"))
    };
    assert_eq!(value(&with("<!ENTITY a 'x'><!ENTITY b '&a;&a;'>", "&b;y")).unwrap(), "xxy");
    assert_refused(&with(&format!("<!ENTITY a '{}'>", "x".repeat(100_000)), &"&a;".repeat(1000)), "could expand past");
    assert_refused(&with("<!ENTITY a '&a;'>", "&a;"), "loop");
    assert_refused(&with("<!ENTITY a SYSTEM 'more.xml'>", "&a;"), "use xi:include");
}

#[test]
fn size_and_nesting_are_limited() {
    assert_refused(&folder(vec![b' '; (16 << 20) + 1]), "limit of 16 MiB");
    assert_refused(&folder("<a>".repeat(10_000) + &"</a>".repeat(10_000)), "limit of 64");
    assert_refused(&folder(document(&"<include href='more.xml'/>".repeat(300))), "limit of 256 files");
    let chain = folder(document("<include href='0.xml'/>"));
    for link in 0..20 {
        fs::write(chain.path().join(format!("{link}.xml")), document(&format!("<include href='{}.xml'/>", link + 1)))
            .unwrap();
    }
    assert_refused(&chain, "limit of 16");
}

#[test]
fn substitution_is_limited() {
    let expand = |k: &str, a: &str| {
        let folder = folder(document(&format!("<property name='k' value='{k}'/><property name='a' value='{a}'/>")));
        load(&folder).unwrap().get("k")
    };
    assert_eq!(expand(&"${a}".repeat(19), "x").unwrap().unwrap(), "x".repeat(19));
    assert!(matches!(expand(&"${a}".repeat(20), "x"), Err(BadVariables::TooDeep)));
    assert!(matches!(expand("${a}", "${k}"), Err(BadVariables::TooDeep)));
    assert!(matches!(expand("${a}${a}", &"x".repeat(600_000)), Err(BadVariables::TooLong)));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn what_is_written_is_read_back(text in "([^$\\pC]|[<>&'\"\\]\r\n\t ]){1,40}") {
        let folder = folder("");
        write_properties(&folder.path().join("core-site.xml"), [("k", &text)]).unwrap();
        prop_assert_eq!(value(&folder), Some(text));
    }

    #[test]
    fn a_damaged_file_loads_or_is_refused_in_one_line(
        case in 0..CASES.len(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::option::of(any::<u8>())), 1..4),
    ) {
        let mut bytes = format!("<!DOCTYPE c [<!ENTITY e 'x'>]>\n{}", document(CASES[case].0)).into_bytes();
        for (place, byte) in edits {
            let place = place.index(bytes.len());
            bytes.splice(place..=place, byte);
        }
        match load(&folder(bytes)) {
            Ok(properties) => prop_assert!(properties.values.values().all(|(_, origin)| origin.line.is_some())),
            Err(error) => {
                let error = error.to_string();
                prop_assert!(error.contains("core-site.xml:") && !error.contains('\n'), "{}", error);
            }
        }
    }

    #[test]
    fn expansion_leaves_no_variable_that_it_could_have_replaced(text in "(\\$|\\{|\\}|\\$\\{|a| |\u{e9}){0,30}") {
        let body = format!("<property name='k' value='{text}'/><property name='a' value='1'/>");
        let expanded = value(&folder(document(&body))).unwrap();
        prop_assert_ne!(first_variable(&expanded).map(|span| &expanded[span]), Some("${a}"));
    }
}
