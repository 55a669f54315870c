//! `doorstep channels rotate-secret`.

use anyhow::Result;
use doorstep_core::{
    admin::channels::{self, ChannelView, Rotation},
    domain::{
        channel::{Grace, Scheme},
        time::Span,
    },
};
use serde_json::json;

use crate::{context::Session, output::Cell};

#[derive(clap::Args)]
#[command(after_help = "Example, after a leak:\n  doorstep channels rotate-secret orders --grace 0s --revoke-older")]
pub struct Args {
    id: String,
    /// hmac, or ed25519 for a key pair [default: that of the old secret]
    #[arg(long, value_parser = |word: &str| word.parse::<Scheme>().map_err(|_| "use hmac or ed25519"))]
    scheme: Option<Scheme>,
    /// How long the secret that is replaced goes on signing, up to 30d; 0s revokes it [default: 24h]
    #[arg(long, value_name = "SPAN")]
    grace: Option<Span>,
    /// Also revoke the secrets that earlier rotations replaced
    #[arg(long)]
    revoke_older: bool,
}

pub async fn run(session: &Session, Args { id, scheme, grace, revoke_older }: Args) -> Result<()> {
    let ChannelView { id, tenant, .. } = session.channel(&id).await?;
    let grace = Grace { span: grace.map_or(Grace::default().span, |span| span.0), revoke_older };
    let new = channels::rotate(&session.who, &session.instance, &id, Rotation { to: None, scheme, grace }).await?;
    session.out.say(&json!({"id": id, "tenant": tenant, "secret": new.secret}), new.secret.expose())?;
    new.public_key.inspect(|public| eprintln!("That is the private key. Give receivers the public one: {public}"));
    let mut ends = new.old_secrets_until.iter().map(Cell::cell);
    match (!grace.span.is_zero()).then(|| ends.next()).flatten() {
        Some(until) => eprintln!("The old secret also signs until {until}."),
        None => eprintln!("The old secret is revoked."),
    }
    ends.for_each(|until| eprintln!("An earlier one still signs until {until}; --revoke-older ends that."));
    Ok(())
}
