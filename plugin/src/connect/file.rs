//! `TARGET FILE`, or `FILE` alone where endpoints stand in for TARGET.

use std::path::{Path, PathBuf};

use super::endpoint_flags::EndpointFlags;
use super::kubeconfig::Context;
use crate::terminal::error::{Error, Result};

#[derive(clap::Args)]
pub(crate) struct TargetAndFile {
    /// sts/NAME, cluster/NAME, control-plane or a bare name
    #[arg(value_name = "TARGET")]
    target: Option<String>,
    /// The snapshot
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    pub endpoints: EndpointFlags,
}

impl TargetAndFile {
    pub(crate) fn split(&self, context: &Context) -> Result<(Option<&str>, &Path)> {
        match (self.target.as_deref(), self.file.as_deref()) {
            (target, Some(file)) => Ok((target, file)),
            (Some(word), None)
                if self.endpoints.are_given(context) && !super::target::is_unmistakable(word) =>
            {
                Ok((None, Path::new(word)))
            }
            _ => Err(Error::Usage("name both TARGET and FILE, as in: sts/etcd backup.db.".to_owned())),
        }
    }
}
