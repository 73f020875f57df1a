//! Containers that run as their own Unix users, under an NM that is not root.

mod apart;
mod helper;
mod lives;
mod site;
mod tokens;
