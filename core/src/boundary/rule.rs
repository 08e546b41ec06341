//! Rules: CEL expressions that must be true of every call. One that is false, fails or runs too long denies.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cel::common::ast::{EntryExpr, Expr, IdedExpr, LiteralValue};
use cel::extractors::This;
use cel::parser::PrattParser;
use cel::{Context, Deadline, Env, ExecutionError, Interrupt, RuntimeOptions, Value};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::Deny;

const MAX_RULES: usize = 64;
const MAX_BYTES: usize = 2048;
const MAX_DEPTH: u16 = 32;
const MAX_REGEX_BYTES: usize = 1 << 20;
const MAX_ITERATIONS: u64 = 100_000;
/// For all of a boundary's rules together.
const MAX_TIME: Duration = Duration::from_millis(250);

const VARIABLES: [&str; 5] = ["request_tool", "request_command", "request_url", "request_paths", "request_args"];
const TYPES: [&str; 10] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS).with_interrupt_check_frequency(1));
    Arc::new(env)
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    expression: String,
    #[serde(default, skip_serializing)]
    action: Option<Deny>,
    #[serde(default)]
    pub message: String,
}

/// One call, as rules see it. What a call lacks is empty.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub tool: &'a str,
    pub command: &'a str,
    pub url: &'a str,
    pub paths: &'a [String],
    pub args: &'a serde_json::Value,
}

/// Rules that are ready to evaluate.
pub struct Rules {
    rules: Vec<(Rule, IdedExpr)>,
    /// Only the variables that some rule reads are built for a call.
    variables: Vec<&'static str>,
    context: Context<'static, 'static>,
}

/// What parsed expressions refer to.
#[derive(Default)]
struct Uses {
    variables: HashSet<&'static str>,
    patterns: HashSet<String>,
}

impl Rule {
    pub fn expression(&self) -> &str {
        &self.expression
    }

    fn parse(&self, uses: &mut Uses) -> Result<IdedExpr, String> {
        let invalid = |fault: String| format!("the rule `{}` {fault}", self.id);
        if self.expression.len() > MAX_BYTES {
            return Err(invalid(format!("is longer than the limit of {MAX_BYTES} bytes")));
        }
        let parsed = PrattParser::new().max_recursion_depth(MAX_DEPTH).parse(&self.expression).map_err(|faults| {
            let first = faults.errors.first().map(|fault| format!("{} (column {})", fault.msg, fault.pos.1));
            invalid(format!("is not CEL: {}", first.unwrap_or_default()))
        })?;
        uses.note(&parsed, &[], MAX_DEPTH).map_err(invalid).map(|()| parsed)
    }
}

impl Rules {
    pub fn new(rules: &[Rule]) -> Result<Self, String> {
        let mut uses = Uses::default();
        let rules = rules.iter().map(|rule| Ok((rule.clone(), rule.parse(&mut uses)?)));
        let rules = rules.collect::<Result<_, String>>()?;
        // The library's own `matches` compiles its pattern at every call, and to any size.
        let patterns = uses.compile()?;
        let matches = move |This(text): This<Arc<String>>, pattern: Arc<String>| {
            let regex = patterns.get(&*pattern).ok_or_else(|| ExecutionError::function_error("matches", "no pattern"));
            regex.map(|regex| regex.is_match(&text))
        };
        let mut context = Context::with_env(ENV.clone());
        context.add_function("matches", matches).map_err(|error| error.to_string())?;
        Ok(Self { rules, variables: uses.variables.into_iter().collect(), context })
    }

    /// The error says which rule denies the call, and why.
    pub fn check(&self, request: &Request) -> Result<(), String> {
        let deadline = Deadline::after(MAX_TIME);
        let mut context = self.context.new_inner_scope();
        context.set_interrupt(&deadline);
        for name in &self.variables {
            let value = match *name {
                "request_tool" => request.tool.into(),
                "request_command" => request.command.into(),
                "request_url" => request.url.into(),
                "request_paths" => request.paths.to_vec().into(),
                _ => value_of(request.args),
            };
            context.add_variable_from_value::<_, Value>(*name, value);
        }
        self.rules.iter().try_for_each(|(Rule { id, message, .. }, expression)| {
            let fault = match context.resolve(expression) {
                _ if deadline.is_interrupted() => "ran too long".to_owned(),
                Ok(Value::Bool(true)) => return Ok(()),
                Ok(Value::Bool(false)) if message.is_empty() => "is not met".to_owned(),
                Ok(Value::Bool(false)) => format!("is not met: {message}"),
                Ok(_) => "gave neither true nor false".to_owned(),
                Err(ExecutionError::IterationBudgetExceeded { .. }) => "ran too long".to_owned(),
                Err(ExecutionError::NoSuchKey(key)) if self.mentions(&key) => format!("failed: there is no `{key}`"),
                // Other errors quote the call's values, which must not reach the audit trail.
                Err(_) => "failed on this call's values".to_owned(),
            };
            Err(format!("the rule `{id}` {fault}"))
        })
    }

    fn mentions(&self, text: &str) -> bool {
        self.rules.iter().any(|(rule, _)| rule.expression.contains(text))
    }
}

impl Uses {
    /// Refuses what could never work, and what could use up memory between two looks at the clock.
    fn note(&mut self, expression: &IdedExpr, bound: &[&str], depth: u16) -> Result<(), String> {
        let depth = depth.checked_sub(1).ok_or("is nested too deeply")?;
        let (parts, builds): (Vec<&IdedExpr>, _) = match &expression.expr {
            Expr::Ident(name) if bound.contains(&name.as_str()) || TYPES.contains(&name.as_str()) => return Ok(()),
            Expr::Ident(name) => {
                let unknown = || format!("reads `{name}`, which is none of {}", VARIABLES.join(", "));
                self.variables.insert(VARIABLES.into_iter().find(|known| known == name).ok_or_else(unknown)?);
                return Ok(());
            }
            Expr::Comprehension(each) => {
                self.note(&each.iter_range, bound, depth)?;
                let bound = [bound, &[&each.iter_var, &each.accu_var]].concat();
                return self.note(&each.loop_step, &bound, depth);
            }
            Expr::Call(call) => {
                self.note_call(&call.func_name, call.args.last())?;
                (call.target.as_deref().into_iter().chain(&call.args).collect(), call.func_name == "_+_")
            }
            Expr::Select(select) => (vec![&select.operand], false),
            Expr::List(list) => (list.elements.iter().collect(), true),
            Expr::Map(map) => {
                let entries = map.entries.iter().flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                });
                (entries.collect(), true)
            }
            Expr::Literal(_) => return Ok(()),
            Expr::Struct(_) | Expr::Unspecified => return Err("uses a message type, and there are none".to_owned()),
        };
        let is_computed = |part: &&&IdedExpr| match &part.expr {
            Expr::Ident(name) => !name.starts_with('@'),
            other => !matches!(other, Expr::Literal(_)),
        };
        if builds && !bound.is_empty() && parts.iter().filter(is_computed).count() > 1 {
            return Err("joins two computed values inside a macro, which could grow without limit".to_owned());
        }
        parts.into_iter().try_for_each(|part| self.note(part, bound, depth))
    }

    fn note_call(&mut self, function: &str, last: Option<&IdedExpr>) -> Result<(), String> {
        match (function, last.map(|last| &last.expr)) {
            ("matches", Some(Expr::Literal(LiteralValue::String(pattern)))) => {
                self.patterns.insert(pattern.inner().to_owned());
                Ok(())
            }
            ("matches", _) => Err("gives `matches` something other than a quoted pattern".to_owned()),
            _ if function.starts_with(char::is_alphabetic) && ENV.function(function).is_none() => {
                Err(format!("calls `{function}`, which is not a standard function of CEL"))
            }
            _ => Ok(()),
        }
    }

    fn compile(&self) -> Result<HashMap<String, Regex>, String> {
        if self.patterns.len() > MAX_RULES {
            return Err(format!("the rules hold more than the limit of {MAX_RULES} patterns"));
        }
        let compile = |pattern: &String| match RegexBuilder::new(pattern).size_limit(MAX_REGEX_BYTES).build() {
            Ok(regex) => Ok((pattern.clone(), regex)),
            Err(error) => Err(format!("the pattern {pattern:?} is invalid: {error}")),
        };
        self.patterns.iter().map(compile).collect()
    }
}

pub(super) fn check_all(rules: &[Rule]) -> Result<(), String> {
    let (mut ids, mut uses) = (HashSet::new(), Uses::default());
    if rules.len() > MAX_RULES {
        return Err(format!("it has more than the limit of {MAX_RULES} rules"));
    } else if let Some(rule) = rules.iter().find(|rule| rule.id.is_empty() || !ids.insert(&rule.id)) {
        return Err(format!("each rule needs an `id` of its own, and {:?} is not one", rule.id));
    }
    rules.iter().try_for_each(|rule| rule.parse(&mut uses).map(drop))?;
    uses.compile().map(drop)
}

fn value_of(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Bool(*truth),
        Json::Number(number) => number.as_i64().map_or(Value::Float(number.as_f64().unwrap_or(f64::NAN)), Value::Int),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(value_of).collect::<Vec<_>>().into(),
        Json::Object(map) => {
            map.iter().map(|(key, value)| (key.clone(), value_of(value))).collect::<HashMap<_, _>>().into()
        }
    }
}
