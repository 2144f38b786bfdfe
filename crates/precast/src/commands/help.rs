//! `--help`, with the commands in groups. clap lists them only under one heading.

use clap::{Command, builder::Styles};

const GROUPS: [(&str, &str); 5] = [
    ("Reading", "get ls tree query search changes watch files policy api"),
    ("Writing", "put rm share upload commit batch"),
    ("Social", "post reply like follow timeline notifications"),
    ("Identity", "identity register subkey export import account leave"),
    (
        "Operating",
        "serve admin-link admin-sessions users invite invites token reports takedown peers jobs audit backup restore check takeover migrate-store completions",
    ),
];

pub(crate) fn grouped(command: Command) -> Command {
    let (styles, mut template) =
        (Styles::default(), String::from("{about-with-newline}\n{usage-heading} {usage}\n"));
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    for (group, names) in GROUPS {
        template += &format!("\n{heading}{group}:{heading:#}\n");
        for subcommand in names.split(' ').filter_map(|name| command.find_subcommand(name)) {
            let about = subcommand.get_about().map(ToString::to_string).unwrap_or_default();
            // The rest is in the command's own help.
            let summary = about.split(". ").next().unwrap_or_default();
            template += &format!("  {literal}{:<16}{literal:#}{summary}\n", subcommand.get_name());
        }
    }
    command.help_template(template + &format!("\n{heading}Options:{heading:#}\n{{options}}{{after-help}}"))
}
