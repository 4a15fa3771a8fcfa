//! Skills: folders with a `SKILL.md`, offered to the model when they fit this machine.

mod frontmatter;
mod requirements;
mod scan;
mod tool;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

pub(crate) use self::tool::{ACTIVATE_SKILL, ActivateSkill};
use self::{
    frontmatter::Document,
    requirements::{Machine, Requirements},
    scan::Snapshot,
};
use crate::{
    files::read_text,
    settings::Agent,
    text::{one_line, suggestion},
    vars::Vars,
};

#[derive(Clone, Debug)]
pub(crate) struct Skill {
    pub name: String,
    pub description: String,
    pub path: PathBuf,
    pub requirements: Requirements,
    /// Why it cannot be used here.
    pub obstacle: Option<String>,
    /// Whether the model may pick it by itself.
    for_model: bool,
}

impl Skill {
    /// A file that cannot be used still gives a skill, which says why.
    fn load(path: &Path, machine: &mut Machine<'_>) -> Self {
        let folder = path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        let mut skill = Self {
            name: folder.to_string(),
            description: String::new(),
            path: path.into(),
            requirements: Requirements::default(),
            obstacle: None,
            for_model: true,
        };
        let text = read_text(path).map_err(|error| error.to_string());
        match text.as_deref().map_err(Clone::clone).and_then(Document::parse) {
            Ok(document) => skill.describe(&document, machine),
            Err(reason) => {
                skill.obstacle =
                    Some(format!("{folder}/{}: {reason}", path.file_name().unwrap_or_default().display()))
            }
        }
        skill
    }

    fn describe(&mut self, document: &Document<'_>, machine: &mut Machine<'_>) {
        self.name = one_line(&document.text("name").unwrap_or_else(|| self.name.clone()), 100);
        self.description = document.text("description").unwrap_or_else(|| document.first_sentence());
        self.for_model = document.flag("disable-model-invocation") != Some(true);
        self.requirements = Requirements::declared_in(&document.fields);
        self.obstacle = self.requirements.unmet(machine);
        if self.description.is_empty() {
            self.obstacle = Some("it has no description and no instructions".into());
        }
    }

    pub fn is_offered(&self) -> bool {
        self.obstacle.is_none() && self.for_model
    }

    /// Read on use, so that thousands of bodies take no memory.
    fn instructions(&self, arguments: &str) -> Result<String, String> {
        let text = read_text(&self.path).map_err(|error| error.to_string())?;
        let folder = self.path.parent().unwrap_or(&self.path).display().to_string();
        let body = Document::parse(&text)?
            .body
            .trim()
            .replace("{baseDir}", &folder)
            .replace("${CLAUDE_SKILL_DIR}", &folder);
        Ok(format!(
            "Skill {} (its files are in {folder}):\n{}",
            self.name,
            body.replace("$ARGUMENTS", arguments)
        ))
    }
}

/// The skills at one moment, sorted by name.
#[derive(Default)]
pub(crate) struct SkillSet(Vec<Skill>);

impl SkillSet {
    fn load(files: &[PathBuf], vars: &Vars) -> Self {
        let mut machine = Machine::new(vars);
        let mut skills: Vec<Skill> = files.iter().map(|file| Skill::load(file, &mut machine)).collect();
        // Stable, so that among usable skills of one name the one from the earlier folder comes first.
        skills.sort_by_cached_key(|skill| (skill.name.to_lowercase(), skill.obstacle.is_some()));
        for namesakes in skills.chunk_by_mut(|a, b| a.name.eq_ignore_ascii_case(&b.name)) {
            for hidden in namesakes.iter_mut().skip(1) {
                hidden.obstacle.get_or_insert_with(|| "another skill has the same name".into());
            }
        }
        Self(skills)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Skill> + Clone {
        self.0.iter()
    }

    fn find(&self, name: &str, agent: &Agent) -> Result<&Skill, String> {
        let (name, mut within_reach) =
            (name.trim(), self.iter().filter(|skill| agent.has_skill(&skill.name)));
        let hint = || {
            suggestion(
                name,
                self.iter().map(|skill| skill.name.as_str()).filter(|name| agent.has_skill(name)),
            )
        };
        let in_folder = |skill: &&Skill| skill.path.parent().is_some_and(|folder| folder.ends_with(name));
        let found = within_reach
            .clone()
            .find(|skill| skill.name.eq_ignore_ascii_case(name))
            .or_else(|| within_reach.find(in_folder));
        let skill =
            found.ok_or_else(|| format!("There is no skill named {}.{}", one_line(name, 80), hint()))?;
        match &skill.obstacle {
            Some(reason) => Err(format!("The skill {} is not available here: {reason}.", skill.name)),
            None => Ok(skill),
        }
    }

    /// The instructions of a skill that a person asked for, or why it cannot be used.
    pub fn activate(&self, name: &str, agent: &Agent, arguments: &str) -> Result<String, String> {
        self.find(name, agent)?.instructions(arguments)
    }
}

/// The skills in some folders, kept up to date.
pub(crate) struct Skills {
    folders: Vec<PathBuf>,
    vars: Vars,
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    set: Arc<SkillSet>,
    snapshot: Snapshot,
    fresh_until: Option<Instant>,
}

impl Skills {
    /// Earlier folders win where names repeat.
    pub fn new(folders: Vec<PathBuf>, vars: Vars) -> Self {
        Self { folders, vars, loaded: Mutex::default() }
    }

    /// Looks for changes when asked rather than watching for them, so an idle bot does nothing.
    pub fn current(&self) -> Arc<SkillSet> {
        let (mut loaded, began) = (self.loaded.lock(), Instant::now());
        if loaded.fresh_until.is_none_or(|until| until <= began) {
            let snapshot = Snapshot::of(&self.folders);
            // However many skills there are, looking takes a small share of the time.
            loaded.fresh_until =
                Some(began + (began.elapsed() * 200).clamp(Duration::from_secs(1), Duration::from_secs(10)));
            if snapshot != loaded.snapshot {
                (loaded.set, loaded.snapshot) =
                    (Arc::new(SkillSet::load(&snapshot.files, &self.vars)), snapshot);
            }
        }
        loaded.set.clone()
    }
}
