//! What an upload needs beside the logs, and the copy of it that outlasts a run of the NM.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use heddle_logs::Owner;
use heddle_model::{AppId, ContainerId, LogRules};
use heddle_wire::token::ContainerToken;
use heddle_wire::{ToModel, proto};
use prost::Message;
use tracing::warn;

use crate::container::Launch;
use crate::hdfs_access::Tokens;
use crate::layout;

/// In a log folder or a local one. It has a file for each app.
const FOLDER: &str = ".uploads";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Shipment {
    pub(super) app: AppId,
    pub(super) owner: Owner,
    pub(super) rules: LogRules,
    /// The containers that have ended and whose logs are not to be sent. Any other that has a folder is wanted.
    pub(super) passed_over: BTreeSet<ContainerId>,
    /// The latest that the node has had.
    pub(super) tokens: Tokens,
}

#[derive(Message)]
struct Stored {
    #[prost(string, tag = 1)]
    user: String,
    #[prost(string, optional, tag = 2)]
    view_acl: Option<String>,
    #[prost(string, optional, tag = 3)]
    modify_acl: Option<String>,
    #[prost(message, required, tag = 4)]
    rules: proto::LogRules,
    #[prost(message, repeated, tag = 5)]
    passed_over: Vec<proto::ContainerId>,
    #[prost(uint32, tag = 6)]
    format: u32,
    #[prost(message, repeated, tag = 7)]
    tokens: Vec<proto::Token>,
}

impl Shipment {
    pub(super) fn new(token: &ContainerToken, launch: &Launch) -> Shipment {
        let acl = |access| launch.acl(access).map(str::to_owned);
        let (view_acl, modify_acl) = (acl(proto::Access::View), acl(proto::Access::Modify));
        Shipment {
            app: token.container.app(),
            owner: Owner { user: token.user.to_string(), view_acl, modify_acl },
            rules: token.extras.log_rules.as_deref().cloned().unwrap_or_default(),
            passed_over: BTreeSet::new(),
            tokens: Tokens::default(),
        }
    }

    /// Blocks. It goes on every disk that takes it, since any may be gone by the next start.
    pub(super) fn save(self, roots: &[PathBuf]) -> io::Result<()> {
        let Owner { user, view_acl, modify_acl } = self.owner;
        let passed_over = self.passed_over.into_iter().map(Into::into).collect();
        let (rules, tokens) = (self.rules.into(), self.tokens.0);
        let bytes = Stored { user, view_acl, modify_acl, rules, passed_over, format: FORMAT, tokens }.encode_to_vec();
        let save = |root: &PathBuf| {
            let file = root.join(FOLDER).join(self.app.to_string());
            // If it is not there after this, the write says why.
            _ = DirBuilder::new().mode(0o700).create(root.join(FOLDER));
            let mut draft =
                File::options().write(true).create(true).truncate(true).mode(0o600).open(file.with_extension("new"))?;
            draft.write_all(&bytes).and_then(|()| draft.sync_data())?;
            fs::rename(file.with_extension("new"), file)
        };
        roots.iter().map(save).reduce(Result::or).unwrap_or(Ok(()))
    }

    /// Blocks.
    pub(super) fn discard(app: AppId, roots: &[PathBuf]) {
        for file in layout::below_each(roots, Path::new(FOLDER).join(app.to_string())) {
            _ = (fs::remove_file(file.with_extension("new")), fs::remove_file(file));
        }
    }

    /// Blocks. An app comes once for each disk that has it, as an error where its note cannot be read.
    pub(super) fn load_all(roots: &[PathBuf]) -> Vec<Result<Shipment, AppId>> {
        let files = roots.iter().flat_map(|root| fs::read_dir(root.join(FOLDER))).flatten().flatten();
        let load = |file: fs::DirEntry| {
            let (app, path) = (file.file_name().to_str()?.parse().ok()?, file.path());
            Some(Shipment::load(app, &path).map_err(|error| {
                warn!(%error, "Cannot read {}, so the app's logs stay until it is removed", path.display());
                app
            }))
        };
        files.filter_map(load).collect()
    }

    fn load(app: AppId, path: &Path) -> io::Result<Shipment> {
        let Stored { user, view_acl, modify_acl, rules, passed_over, format, tokens } =
            Stored::decode(&*fs::read(path)?)?;
        if format > FORMAT {
            return Err(io::Error::other(format!("it has format {format}, and this Heddle reads up to {FORMAT}")));
        } else if !layout::is_user_name(&user) {
            return Err(io::Error::other("it names no user"));
        }
        let passed_over = passed_over.iter().filter_map(|id| id.to_model().ok()).collect();
        Ok(Shipment {
            app,
            owner: Owner { user, view_acl, modify_acl },
            rules: rules.into(),
            passed_over,
            tokens: Tokens(tokens),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const APP: AppId = AppId { cluster: 17, number: 1 };
    const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/upload-note-1");

    #[test]
    fn the_sample_of_format_1_opens_and_a_newer_one_is_refused() {
        let wanted = Shipment {
            app: APP,
            owner: Owner { user: "ada".to_owned(), view_acl: Some("bo".to_owned()), modify_acl: None },
            rules: LogRules { include: Some("std".to_owned()), ..LogRules::default() },
            passed_over: [APP.attempt(1).container(2)].into(),
            tokens: Tokens::default(),
        };
        assert_eq!(Shipment::load(APP, SAMPLE.as_ref()).unwrap(), wanted);

        let newer = tempfile::NamedTempFile::new().unwrap();
        fs::write(&newer, [fs::read(SAMPLE).unwrap(), vec![6 << 3, 2]].concat()).unwrap();
        assert!(Shipment::load(APP, newer.path()).unwrap_err().to_string().contains("format 2"));
    }
}
