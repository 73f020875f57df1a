//! How to reach the file systems that hold resources, logs and state.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::problem::{ConfError, Loaded};
use crate::reader::{Reader, SITE_FILES};
use crate::security::{AUTHENTICATION, is_kerberos};

pub(crate) const TIMEOUT: &str = "heddle.files.timeout-ms";
const HDFS_FILE: &str = "hdfs-site.xml";
/// The keys that a client of HDFS has use for.
const HDFS_PREFIXES: &[&str] = &[
    "dfs.client.",
    "dfs.data.transfer.protection",
    "dfs.ha.namenodes.",
    "dfs.namenode.rpc-address",
    "dfs.replication",
];
const S3_PREFIX: &str = "fs.s3a.";

#[derive(Clone, Debug)]
pub struct FileSettings {
    /// The file system of a path that names none.
    pub default_fs: String,
    /// The client's keys, with their variables expanded.
    pub hdfs: BTreeMap<String, String>,
    /// How this process calls a Kerberized HDFS. `None` is its ticket cache.
    pub login: Option<FileLogin>,
    pub s3: S3Settings,
    /// How long a server may say nothing.
    pub timeout: Duration,
    /// How long to go on trying a server that is down. `None` leaves it to the kind of server.
    pub retry_for: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct FileLogin {
    pub principal: String,
    pub keytab: PathBuf,
    /// Whether HDFS takes it for a proxy user. If not, it reads users' logs as itself, through their group.
    pub acts_for_users: bool,
}

/// The `fs.s3a.` keys, without that prefix. Some are secrets, so none is ever printed.
#[derive(Clone, Default)]
pub struct S3Settings(BTreeMap<String, String>);

impl FileSettings {
    pub fn load(folder: &Path) -> Result<Loaded<FileSettings>, ConfError> {
        let mut reader = Reader::open(folder, SITE_FILES)?;
        let settings = FileSettings::read(&mut reader);
        reader.finish(settings)
    }

    /// Reads hdfs-site.xml as well, which `reader` need not have opened.
    pub(crate) fn read(reader: &mut Reader) -> FileSettings {
        let mut settings = FileSettings::default();
        settings.timeout = reader.millis(TIMEOUT).unwrap_or(settings.timeout);
        settings.retry_for = reader.integer("heddle.files.retry-ms", 0..=i32::MAX as u64).map(Duration::from_millis);

        let hdfs_file = reader.folder().join(HDFS_FILE);
        if !hdfs_file.try_exists().unwrap_or(true) {
            settings.read_servers(reader);
            return settings;
        }
        let mut files = reader.files().to_vec();
        files.insert(usize::from(files.first().is_some_and(|first| first.ends_with(SITE_FILES[0]))), hdfs_file);
        let errors = match Reader::open_files(reader.folder(), files) {
            Ok(mut with_hdfs) => {
                settings.read_servers(&mut with_hdfs);
                with_hdfs.take_problems().0
            }
            Err(error) => error.problems,
        };
        errors.into_iter().for_each(|error| reader.add_error(error));
        settings
    }

    /// Whether HDFS wants a Kerberos ticket or a delegation token.
    pub fn is_kerberized(&self) -> bool {
        self.hdfs.contains_key(AUTHENTICATION)
    }

    fn read_servers(&mut self, reader: &mut Reader) {
        if is_kerberos(reader) {
            self.hdfs.insert(AUTHENTICATION.to_owned(), "kerberos".to_owned());
        }
        if let Some(default_fs) = reader.text("fs.defaultFS").filter(|text| !text.is_empty()) {
            self.default_fs = default_fs;
        }
        for key in HDFS_PREFIXES.iter().flat_map(|prefix| reader.keys_under(prefix)).collect::<Vec<_>>() {
            // The client splits lists at commas alone.
            let value = reader.list(&key).unwrap_or_default().join(",");
            if !value.is_empty() {
                self.hdfs.insert(key, value);
            }
        }
        for key in reader.keys_under(S3_PREFIX) {
            let value = match key.ends_with(".path.style.access") || key.ends_with(".connection.ssl.enabled") {
                true => reader.boolean(&key).map(|value| value.to_string()),
                false => reader.text(&key).filter(|value| !value.is_empty()),
            };
            self.s3.0.extend(value.map(|value| (key[S3_PREFIX.len()..].to_owned(), value)));
        }
    }
}

/// The local disk, and no keys for anything else.
impl Default for FileSettings {
    fn default() -> FileSettings {
        FileSettings {
            default_fs: "file:///".to_owned(),
            hdfs: BTreeMap::new(),
            login: None,
            s3: S3Settings::default(),
            timeout: Duration::from_secs(30),
            retry_for: None,
        }
    }
}

impl S3Settings {
    /// The value of `fs.s3a.bucket.BUCKET.NAME`, or else of `fs.s3a.NAME`.
    pub fn get(&self, bucket: &str, name: &str) -> Option<&str> {
        self.0.get(&format!("bucket.{bucket}.{name}")).or_else(|| self.0.get(name)).map(String::as_str)
    }
}

impl fmt::Debug for S3Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
