//! What no built-in tool may reach, whichever folder it lies in.

use std::path::{Path, PathBuf};

use crate::tool::{ToolContext, ToolError};

/// The folder of the config, the store and all workspaces.
pub(super) fn home(context: &ToolContext) -> Result<&Path, ToolError> {
    let home = context.workspace.as_deref().and_then(|workspace| workspace.ancestors().nth(2));
    home.ok_or_else(|| ToolError("No workspace is set up.".into()))
}

/// The home, and what its links lead to, such as a config kept with other dotfiles. All paths are canonical.
pub(super) struct Private {
    paths: Vec<PathBuf>,
    workspaces: PathBuf,
}

impl Private {
    pub fn of(context: &ToolContext) -> Result<Self, ToolError> {
        let workspaces = context.workspace()?.join("..").canonicalize()?;
        let home = home(context)?.canonicalize()?;
        let entries = [home.clone(), home.join("mcp.d")].into_iter().flat_map(std::fs::read_dir).flatten();
        let links = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let targets = links.filter_map(|link| link.path().canonicalize().ok());
        Ok(Self { paths: targets.chain([home]).collect(), workspaces })
    }

    /// As seen from the folder of a skill or a plugin, which is open even though it may lie in the home.
    pub fn except(&self, open: &Path) -> Self {
        let is_above = |path: &Path| open != path && open.starts_with(path);
        let paths = self.paths.iter().filter(|path| !is_above(path)).chain([&self.workspaces]);
        Self { paths: paths.cloned().collect(), workspaces: self.workspaces.clone() }
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.paths.iter().any(|private| path.starts_with(private))
    }

    pub fn lies_in(&self, folder: &Path) -> bool {
        self.paths.iter().any(|private| private.starts_with(folder))
    }
}
