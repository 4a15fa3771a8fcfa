//! Makes sense of the calls in a reply before the gate sees them.

use std::collections::HashSet;

use serde_json::Value;

use super::turn::Scene;
use crate::{
    history::{Arguments, ToolCall},
    id::Code,
    provider::RawCall,
    store::Invocation,
    text::{one_line, suggestion},
    tool::{Review, ToolError},
};

/// More calls than this in one reply are a model gone astray.
const MOST_CALLS: usize = 32;

pub(super) struct Proposal {
    pub call: ToolCall,
    /// What it would run, or why it cannot.
    pub target: Result<Target, ToolError>,
}

pub(super) struct Target {
    pub invocation: Invocation,
    /// The name that the model knows the tool by.
    pub name: String,
    pub review: Review,
}

pub(super) fn prepare(scene: &Scene, calls: Vec<RawCall>) -> Vec<Proposal> {
    let mut ids = HashSet::new();
    let prepare_one = |(position, raw): (usize, RawCall)| {
        let usable = !raw.id.is_empty() && ids.insert(raw.id.clone());
        let id = if usable { raw.id } else { format!("c{}", Code::random()) };
        let arguments = parse(scene, &raw.arguments);
        let call = ToolCall { id, name: raw.name, arguments: arguments.clone().unwrap_or_default() };
        let target = match arguments {
            _ if position >= MOST_CALLS => {
                Err(ToolError(format!("Not run: at most {MOST_CALLS} calls go in one reply.")))
            }
            arguments => arguments.and_then(|arguments| resolve(scene, &call.name, arguments)),
        };
        Proposal { call, target }
    };
    calls.into_iter().enumerate().map(prepare_one).collect()
}

/// Broken arguments are never repaired: a guess could run something that the model did not mean.
fn parse(scene: &Scene, json: &str) -> Result<Arguments, ToolError> {
    let parsed = if json.trim().is_empty() { Ok(Value::Null) } else { serde_json::from_str(json) };
    let mut value = parsed
        .map_err(|error| ToolError(format!("Not run: the arguments are cut off or not JSON ({error}).")))?;
    scene.engine.secrets.redact_json(&mut value);
    match value {
        Value::Object(arguments) => Ok(arguments),
        Value::Null => Ok(Arguments::new()),
        _ => Err(ToolError("Not run: the arguments must be a JSON object.".into())),
    }
}

fn resolve(scene: &Scene, name: &str, arguments: Arguments) -> Result<Target, ToolError> {
    let catalog = &scene.world.catalog;
    let Some(listed) = catalog.named(name).filter(|listed| listed.within_reach(&scene.agent)) else {
        let known = catalog.tools.iter().filter(|listed| listed.within_reach(&scene.agent));
        let hint = suggestion(name, known.map(|listed| listed.name.as_str()));
        return Err(ToolError(format!("There is no tool named {}.{hint}", one_line(name, 80))));
    };
    let review = listed.tool.review(&arguments, &scene.tool_context())?;
    Ok(Target {
        invocation: Invocation { tool: listed.id.clone(), arguments },
        name: listed.name.clone(),
        review,
    })
}
