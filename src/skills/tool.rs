//! The tool by which the model loads a skill.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::Skills;
use crate::tool::{Arguments, Risk, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, parse_arguments};

pub(crate) const ACTIVATE_SKILL: &str = "activate_skill";

pub(crate) struct ActivateSkill {
    skills: Arc<Skills>,
    spec: ToolSpec,
}

impl ActivateSkill {
    pub fn new(skills: Arc<Skills>) -> Self {
        let parameters = json!({"properties": {"name": {"type": "string"}}, "required": ["name"]});
        Self {
            skills,
            spec: ToolSpec::new(ACTIVATE_SKILL, "Load a skill's instructions.", parameters, Risk::Confined),
        }
    }
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[async_trait]
impl Tool for ActivateSkill {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        let (Named { name }, skills) = (parse_arguments(&arguments)?, self.skills.current());
        let skill = skills.find(&name, &context.agent).map_err(ToolError)?;
        if !skill.for_model {
            return Err(ToolError(format!(
                "Only a person can start this skill, with /skill {}.",
                skill.name
            )));
        }
        skill.instructions("(what the person asked for)").map(ToolOutput::text).map_err(ToolError)
    }
}
