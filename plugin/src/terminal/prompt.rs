//! The question that stands between a plan and its first write.

use std::io::{IsTerminal, Write};

use super::error::{Error, Result};

pub(crate) fn confirm() -> Result<()> {
    if !std::io::stdin().is_terminal() {
        return Err(Error::Refused(
            "nothing was changed: there is no terminal to ask on.\nTo go ahead, add --yes.".to_owned(),
        ));
    }
    let mut answer = String::new();
    let asked =
        write!(std::io::stderr(), "Go ahead? [y/N] ").and_then(|()| std::io::stdin().read_line(&mut answer));
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" if asked.is_ok() => Ok(()),
        _ => Err(Error::Refused("nothing was changed.".to_owned())),
    }
}
