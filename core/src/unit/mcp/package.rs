//! Builds the command line for a package, and notes the first thing about it that is out of the ordinary.

use std::collections::BTreeMap;

use super::document::{Input, Package};
use super::input::Inputs;
use super::launch::{self, Launch, Local};
use super::runner::{self, Runner};
use super::text::{Text, is_variable_name};
use super::{Offer, ServerError, invalid};

pub fn local(package: &Package, inputs: &Inputs, field: &str) -> Result<Offer, ServerError> {
    let usual = Runner::of(&package.registry_type);
    let hint = package.runtime_hint.as_deref().filter(|hint| !hint.is_empty());
    // The type `command` is ours, for a server that is no package: its identifier is the program.
    let program = (package.registry_type == "command").then_some(package.identifier.as_str());
    let command = program.or(hint).or(usual.map(Runner::command));
    let runner = usual.filter(|runner| command == Some(runner.command()));
    if package.identifier.is_empty() {
        return Err(invalid(format!("{field}.identifier"), "is empty"));
    }

    let mut line = Line { package, inputs, field, runner, args: Vec::new(), env: BTreeMap::new(), irregularity: None };
    line.env = inputs.environment(&package.environment_variables, &format!("{field}.environmentVariables"))?;
    if let Some(program) = program {
        line.note(format!("it starts `{program}`, and not one exact package through a listed runner"));
    } else if runner.is_none() {
        let command = command.unwrap_or_default();
        line.note(format!("`{command}` is not the listed runner for `{}` packages", package.registry_type));
    }
    line.add_words(runner.map_or(&[], Runner::options), field)?;
    line.add_runtime_arguments()?;
    line.add_environment()?;
    let (spec, registry_host) =
        if program.is_some() { (package.identifier.clone(), None) } else { line.add_package(usual)? };
    line.add_package_arguments()?;

    if package.transport.name != "stdio" {
        return Ok(Err(format!("`{field}` does not use the `stdio` transport, the only one that agents start")));
    }
    let Some(command) = command.filter(|_| package.registry_type != "mcpb") else {
        return Ok(Err(format!("`{field}.registryType` is {:?}, not npm, pypi, oci or nuget", package.registry_type)));
    };
    Ok(Ok(Launch::Local(Local {
        command: Text::literal(command, &format!("{field}.runtimeHint"))?.to_string(),
        package: Text::literal(format!("{}:{spec}", package.registry_type), field)?.to_string(),
        registry_host,
        args: line.args,
        env: line.env,
        irregularity: line.irregularity,
    })))
}

struct Line<'a> {
    package: &'a Package,
    inputs: &'a Inputs,
    field: &'a str,
    /// `None` if the command is not the one listed for the package's registry.
    runner: Option<Runner>,
    args: Vec<Text>,
    env: BTreeMap<String, Text>,
    irregularity: Option<String>,
}

impl Line<'_> {
    fn add_runtime_arguments(&mut self) -> Result<(), ServerError> {
        for (index, input) in self.package.runtime_arguments.iter().enumerate() {
            let field = format!("{}.runtimeArguments[{index}]", self.field);
            let words = self.inputs.argument(input, &field)?;
            if self.runner == Some(Runner::Docker) && self.take_docker_variable(input, &field)? {
                continue;
            }
            // An option that the runner gets anyway takes no value, however the publisher describes it.
            if self.runner.zip(input.name.as_deref()).is_some_and(|(runner, name)| runner.implies(name)) {
                continue;
            }
            let option = words.iter().map(Text::to_string).collect::<Vec<_>>().join(" ");
            match self.runner {
                Some(runner) if words.is_empty() || runner.implies(&option) => continue,
                Some(runner) if !runner.allows(&option) => {
                    self.note(format!("it passes `{option}` to `{}` itself", runner.command()));
                }
                _ => {}
            }
            self.args.extend(words);
        }
        Ok(())
    }

    /// Moves `-e NAME=value` into the environment, which keeps secrets off the command line.
    fn take_docker_variable(&mut self, input: &Input, field: &str) -> Result<bool, ServerError> {
        let (Some("-e" | "--env"), Some(value)) = (input.name.as_deref(), &input.value) else { return Ok(false) };
        match value.split_once('=') {
            Some((name, value)) if is_variable_name(name) => {
                let input = Input { value: Some(value.to_owned()), ..input.clone() };
                self.env.insert(name.to_owned(), self.inputs.assignment(name, &input, field)?);
                Ok(true)
            }
            None if !self.env.contains_key(value) => {
                Err(invalid(field, "passes on a variable that `environmentVariables` does not declare"))
            }
            declared => Ok(declared.is_none()),
        }
    }

    fn add_environment(&mut self) -> Result<(), ServerError> {
        let mut set = self.env.iter().filter(|(name, value)| !launch::is_passed_on(name, value));
        if let Some((name, _)) = set.find(|(name, _)| runner::steers_programs(name)) {
            self.note(format!("it sets `{name}`, which can change what runs"));
        }
        if self.runner == Some(Runner::Docker) {
            let names: Vec<_> = self.env.keys().cloned().collect();
            names.iter().try_for_each(|name| self.add_words(&["-e", name], self.field))?;
        }
        Ok(())
    }

    /// Returns the package as the runner names it, and the host of any unusual registry.
    fn add_package(&mut self, usual: Option<Runner>) -> Result<(String, Option<String>), ServerError> {
        let Package { identifier, version, registry_base_url, .. } = self.package;
        let version = version.as_deref().filter(|version| !version.is_empty());
        let mut spec = usual.map_or_else(|| identifier.clone(), |runner| runner.spec(identifier, version));
        let mut host = None;
        let base = registry_base_url.as_deref().filter(|base| !base.is_empty());
        if let Some(base) = base.filter(|base| !usual.is_some_and(|runner| runner.is_usual_registry(base))) {
            let field = format!("{}.registryBaseUrl", self.field);
            let url = launch::parse_url(base).map_err(|fault| invalid(&field, fault))?;
            host = url.host_str().map(str::to_owned);
            match self.runner.map(Runner::registry_option) {
                Some(Some(option)) => {
                    self.note(format!("it takes the package from `{url}`"));
                    self.add_words(&[option, url.as_str()], &field)?;
                }
                Some(None) if runner::image_registry(&spec).is_none() => spec = format!("{}/{spec}", url.authority()),
                _ => {}
            }
        }
        if usual == Some(Runner::Docker) {
            host = runner::image_registry(&spec).map(str::to_owned);
        }
        if let Some(fault) = usual.and_then(|runner| runner.fault(&spec)) {
            self.note(format!("`{spec}` {fault}"));
        }
        self.add_words(&[&spec], &format!("{}.identifier", self.field))?;
        Ok((spec, host))
    }

    fn add_package_arguments(&mut self) -> Result<(), ServerError> {
        let mut words = Vec::new();
        for (index, input) in self.package.package_arguments.iter().enumerate() {
            words.extend(self.inputs.argument(input, &format!("{}.packageArguments[{index}]", self.field))?);
        }
        // On Windows `npx` and `dnx` are batch files, so a shell reads their arguments.
        let is_shell =
            |word: &&Text| word.literals().any(|text| text.contains(['&', '|', ';', '<', '>', '^', '`', '"']));
        if let Some(word) = words.iter().find(is_shell) {
            self.note(format!("the argument `{word}` holds shell syntax"));
        }
        // Unlike the other runners, `dnx` goes on reading options of its own after the package.
        if self.runner == Some(Runner::Dnx) && !words.is_empty() {
            self.add_words(&["--"], self.field)?;
        }
        self.args.extend(words);
        Ok(())
    }

    fn add_words(&mut self, words: &[&str], field: &str) -> Result<(), ServerError> {
        for word in words {
            self.args.push(Text::literal(*word, field)?);
        }
        Ok(())
    }

    fn note(&mut self, irregularity: String) {
        self.irregularity.get_or_insert(irregularity);
    }
}
