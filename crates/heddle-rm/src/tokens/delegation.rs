//! The RM's own delegation tokens. They and their keys are stored as Hadoop's are, so they outlast a swap.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use heddle_auth::{Identity, Proof};
use heddle_conf::DelegationSettings;
use heddle_model::Time;
use heddle_store::{Change, Key};
use heddle_wire::proto;
use heddle_wire::rpc::{RpcError, class};
use heddle_wire::token::{Claims, DelegationKey, DelegationToken, Password, SigningKey};
use prost::Message;

use crate::access::User;
use crate::cluster::Cluster;
use crate::stored::Entry;

const LONGEST_RENEWER: usize = 1024;
const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Delegations {
    keys: BTreeMap<i32, DelegationKey>,
    /// The key that signs, and until when. Each term makes its own, once it is asked for a token.
    signing: Option<(SigningKey, Time)>,
    /// By sequence number.
    live: HashMap<i32, Live>,
    /// How many of them each owner has.
    held: HashMap<String, usize>,
    last_sequence: i32,
}

struct Live {
    claims: DelegationToken,
    key_id: i32,
    expires: Time,
}

impl Delegations {
    pub(crate) fn recall(&mut self, key: &Key, record: Bytes) -> Result<(), String> {
        match *key {
            Key::DelegationKey(id) => {
                let key = DelegationKey::from_record(&record).ok().filter(|stored| stored.key.id() == id);
                self.keys.insert(id, key.ok_or("it is not a key with that id")?);
            }
            Key::DelegationToken(sequence) => {
                let stored = proto::StoredDelegationToken::decode(record).map_err(|error| error.to_string())?;
                let (claims, key_id) = DelegationToken::from_message(&stored.identifier.clone().unwrap_or_default());
                if claims.sequence != sequence || claims.owner.is_empty() {
                    return Err("it has another token's number, or no owner".to_owned());
                }
                self.last_sequence = self.last_sequence.max(sequence);
                self.insert(Live { claims, key_id, expires: Time(stored.expires()) });
            }
            _ => {
                let number = record[..].try_into().map_err(|_| "it is not four bytes long")?;
                self.last_sequence = self.last_sequence.max(i32::from_be_bytes(number));
            }
        }
        Ok(())
    }

    /// The token that an identifier names, if that is live, and the key that should have signed it.
    fn find(&mut self, identifier: &[u8], now: Time) -> Result<(&mut Live, &SigningKey), RpcError> {
        let (claims, key_id) = DelegationToken::from_identifier(identifier)?;
        let live = self.live.get_mut(&claims.sequence);
        let live = live.filter(|live| live.claims == claims && live.key_id == key_id && now < live.expires);
        let found = live.zip(self.keys.get(&key_id)).map(|(live, key)| (live, &key.key));
        let number = claims.sequence;
        found.ok_or_else(|| RpcError::invalid_token(format!("Token {number} is unknown, expired or cancelled")))
    }

    fn verify(&mut self, token: &proto::Token, now: Time) -> Result<&mut Live, RpcError> {
        let (live, key) = self.find(&token.identifier, now)?;
        key.has_signed(token).then_some(live).ok_or_else(|| heddle_wire::token::TokenError::Forged.into())
    }

    fn insert(&mut self, live: Live) {
        *self.held.entry(live.claims.owner.clone()).or_default() += 1;
        self.live.insert(live.claims.sequence, live);
    }

    fn remove(&mut self, sequence: i32) -> Change {
        if let Some(Live { claims, .. }) = self.live.remove(&sequence)
            && let Some(count) = self.held.remove(&claims.owner).filter(|&count| count > 1)
        {
            self.held.insert(claims.owner, count - 1);
        }
        Change::Remove(Key::DelegationToken(sequence))
    }
}

impl Live {
    fn stored(&self) -> Change {
        let identifier = Some(self.claims.to_message(self.key_id));
        let record = proto::StoredDelegationToken { identifier, expires: Some(self.expires.0) };
        Change::Put(Key::DelegationToken(self.claims.sequence), record.encode_to_vec().into())
    }
}

impl Cluster {
    pub(crate) async fn issue_token(&self, user: &User, renewer: &str) -> Result<proto::Token, RpcError> {
        self.check_token_use(user, "issued")?;
        self.journal.check()?;
        let unusable = |why: &dyn std::fmt::Display| RpcError::yarn(format!("The renewer cannot be used: {why}"));
        let renewer = match renewer {
            "" => String::new(),
            long if long.len() > LONGEST_RENEWER => return Err(unusable(&"its name is too long")),
            name if self.gate.is_secure() => self.gate.user_of(name).map_err(|why| unusable(&why))?,
            name => name.to_owned(),
        };
        let token = self.make_token(&user.identity, renewer)?;
        self.journal.caught_up().await?;
        Ok(token)
    }

    /// Gives its new expiry.
    pub(crate) async fn renew_token(&self, user: &User, token: &proto::Token) -> Result<Time, RpcError> {
        self.check_token_use(user, "renewed")?;
        let may_renew = |claims: &DelegationToken| match claims.renewer == *user.name {
            true => Ok(()),
            false => Err(user.refused(format_args!("renew token {}, as its renewer may", claims.sequence))),
        };
        self.extend_token(token, may_renew).await
    }

    /// `check` may refuse, once the token is known to be genuine.
    pub(super) async fn extend_token(
        &self,
        token: &proto::Token,
        check: impl FnOnce(&DelegationToken) -> Result<(), RpcError>,
    ) -> Result<Time, RpcError> {
        self.journal.check()?;
        let expires = {
            let mut table = self.delegations.lock();
            let live = table.verify(token, self.now()).map_err(wrapped)?;
            check(&live.claims)?;
            live.expires = live.claims.max_date.min(self.now() + self.settings.delegation.renew_interval);
            self.store(live.stored());
            live.expires
        };
        self.journal.caught_up().await.map(|()| expires)
    }

    pub(crate) async fn cancel_token(&self, user: &User, token: &proto::Token) -> Result<(), RpcError> {
        self.check_token_use(user, "cancelled")?;
        let may_cancel =
            |claims: &DelegationToken| match claims.owner == *user.identity.full_name || claims.renewer == *user.name {
                true => Ok(()),
                false => Err(user.refused(format_args!("cancel token {}, as its owner may", claims.sequence))),
            };
        self.end_token(token, may_cancel).await
    }

    pub(super) async fn end_token(
        &self,
        token: &proto::Token,
        check: impl FnOnce(&DelegationToken) -> Result<(), RpcError>,
    ) -> Result<(), RpcError> {
        self.journal.check()?;
        {
            let mut table = self.delegations.lock();
            let claims = &table.verify(token, self.now()).map_err(wrapped)?.claims;
            let sequence = check(claims).map(|()| claims.sequence)?;
            self.store(table.remove(sequence));
        }
        self.journal.caught_up().await
    }

    /// Whom an identifier stands for, once its holder has shown that they know the password.
    pub(crate) fn delegate(&self, identifier: &[u8], from: IpAddr) -> Result<(Identity, Password), RpcError> {
        let mut table = self.delegations.lock();
        let (Live { claims, .. }, key) = table.find(identifier, self.now())?;
        let real_name = Some(&*claims.real_user).filter(|name| !name.is_empty()).map(Arc::from);
        let owner = self.gate.identify(&claims.owner, Proof::Token, from)?;
        Ok((Identity { real_name, ..owner }, key.password(identifier)))
    }

    /// The same for a whole token, as REST is given one.
    pub(crate) fn token_holder(&self, token: &proto::Token, from: IpAddr) -> Result<Identity, RpcError> {
        self.delegations.lock().verify(token, self.now())?;
        Ok(self.delegate(&token.identifier, from)?.0)
    }

    /// Or a stolen token could be traded for fresh ones without end.
    fn check_token_use(&self, user: &User, done: &str) -> Result<(), RpcError> {
        match self.gate.is_secure() && user.identity.proof != Proof::Kerberos {
            true => {
                Err(user
                    .refused(format_args!("do that: Delegation Token can be {done} only with kerberos authentication")))
            }
            false => Ok(()),
        }
    }

    fn make_token(&self, owner: &Identity, renewer: String) -> Result<proto::Token, RpcError> {
        let (settings, now, mut table) = (&self.settings.delegation, self.now(), self.delegations.lock());
        let limit = DelegationSettings::LIMIT_KEY;
        if table.held.get(&*owner.full_name).is_some_and(|&held| held >= settings.max_tokens_per_user) {
            return Err(RpcError::yarn(format!("{} has all the tokens that {limit}-per-user allows", owner.user)));
        } else if table.live.len() >= settings.max_tokens {
            return Err(RpcError::yarn(format!("The RM has issued all the tokens that {limit} allows")));
        }
        let key = self.signing_key(&mut table, now);
        table.last_sequence = table.last_sequence.wrapping_add(1);
        let claims = DelegationToken {
            owner: owner.full_name.to_string(),
            renewer,
            real_user: owner.real_name.as_deref().unwrap_or_default().to_owned(),
            issued: now,
            max_date: now + settings.max_lifetime,
            sequence: table.last_sequence,
        };
        let (token, expires) = (key.sign(&claims), claims.max_date.min(now + settings.renew_interval));
        let live = Live { claims, key_id: key.id(), expires };
        self.store(Change::Put(Key::DelegationSequence, Bytes::copy_from_slice(&table.last_sequence.to_be_bytes())));
        self.store(live.stored());
        table.insert(live);
        Ok(token)
    }

    fn signing_key(&self, table: &mut Delegations, now: Time) -> SigningKey {
        if let Some((key, _)) = table.signing.as_ref().filter(|(_, until)| now < *until) {
            return key.clone();
        }
        let (id, settings) =
            (table.keys.keys().next_back().map_or(1, |last| last.wrapping_add(1)), &self.settings.delegation);
        let (key, until) = (SigningKey::random(id), now + settings.key_roll);
        let stored = DelegationKey { key: key.clone(), expires: until + settings.max_lifetime };
        self.store(Change::Put(Key::DelegationKey(id), stored.to_record()));
        table.keys.insert(id, stored);
        table.signing.insert((key, until)).0.clone()
    }

    fn store(&self, change: Change) {
        self.journal.add(Entry::Ready(change));
    }
}

/// Forgets the tokens and keys that have expired.
pub(crate) async fn sweep(cluster: Arc<Cluster>) {
    loop {
        tokio::time::sleep(cluster.settings.delegation.renew_interval.min(LONGEST_SWEEP_PAUSE)).await;
        let (now, mut table) = (cluster.now(), cluster.delegations.lock());
        let expired = table.live.iter().filter(|(_, live)| live.expires <= now).map(|(&sequence, _)| sequence);
        for sequence in expired.collect::<Vec<i32>>() {
            cluster.store(table.remove(sequence));
        }
        for (id, _) in table.keys.extract_if(.., |_, key| key.expires <= now) {
            cluster.store(Change::Remove(Key::DelegationKey(id)));
        }
    }
}

/// As Hadoop sends it. Its clients would retry a plain `InvalidToken`, which is an `IOException`.
fn wrapped(error: RpcError) -> RpcError {
    RpcError::yarn(format!("{}: {}", class::INVALID_TOKEN, error.message))
}
