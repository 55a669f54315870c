//! `doorstep rules`.

use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};
use doorstep_core::{
    admin::{self, Explanation},
    rules::Rule,
};
use serde_json::json;

use crate::{
    context::Context,
    messages::{Message, Messages},
    output::{self, plain},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List rules in the order in which they run
    List,
    /// Explain where messages would go and what each channel would receive; nothing is sent
    #[command(after_help = r#"Example:
  echo '{"activity": {"type": "order.paid"}}' | doorstep rules test -"#)]
    Test {
        /// Messages as `publish` takes them, or other bodies that the queue may get; - is standard input
        #[arg(default_value = "-")]
        file: PathBuf,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let engine = &context.engine().await?;
    let Command::Test { file } = command else { return list(context, admin::rules(engine, context.scope()).await?) };
    let mut messages = Messages::open(&file)?.peekable();
    ensure!(messages.peek().is_some(), "there is no message to test: the input is empty");
    for Message { line, number, body, .. } in messages {
        let body = body.map_err(|why| anyhow!("line {line}: {why}"))?;
        let explanation =
            admin::explain(engine, context.scope(), &body).await.with_context(|| format!("line {line}"))?;
        if context.json() { output::json(&explanation) } else { explain(number, explanation) }?;
    }
    Ok(())
}

fn list(context: &Context, rules: Vec<Rule>) -> Result<()> {
    if context.json() {
        return rules.iter().try_for_each(output::json);
    }
    if rules.is_empty() {
        return output::line("There are no rules, so every message must name its channels.");
    }
    let row = |rule: Rule| {
        let when = rule.when.map_or("always".into(), |when| json!(when).to_string());
        let stops = if rule.stop_processing { "yes" } else { "no" };
        [rule.id, rule.tenant, rule.priority.to_string(), stops.into(), rule.channels.join(", "), when]
    };
    output::table(["ID", "TENANT", "PRIORITY", "STOPS", "CHANNELS", "WHEN"], rules.into_iter().map(row))
}

fn explain(number: u64, Explanation { message_id, tenant, rules, deliveries, note }: Explanation) -> Result<()> {
    output::line(format!(
        "Message {}, of the tenant {tenant}",
        plain(&message_id.unwrap_or_else(|| number.to_string()))
    ))?;
    for rule in rules {
        let verdict = match (rule.matched, rule.stopped) {
            (_, true) => "matches, and stops further rules",
            (true, _) => "matches",
            _ => "does not match",
        };
        output::line(format!("  rule {}: {verdict}", rule.id))?;
    }
    for target in deliveries {
        let by = target.rule.map_or("named by the message".into(), |rule| format!("by rule {rule}"));
        let gets = match (target.preview.activity, target.preview.error) {
            (Some(activity), _) => format!("receives {activity}"),
            (None, error) => format!("receives nothing: {}", error.unwrap_or_default()),
        };
        output::line(plain(&format!("  channel {} ({by}) {gets}", target.channel)))?;
        for step in target.preview.skipped {
            output::line(format!("    the step {step} is not registered here, and was skipped"))?;
        }
    }
    note.map_or(Ok(()), |note| output::line(format!("  no delivery: {note}")))
}
