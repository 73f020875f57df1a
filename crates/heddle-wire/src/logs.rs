//! An app's rules for its logs, to and from the model.

use heddle_model::LogRules;

use crate::proto;

impl From<proto::LogRules> for LogRules {
    fn from(rules: proto::LogRules) -> LogRules {
        let proto::LogRules { include, exclude, rolled_include, rolled_exclude, policy, policy_parameters } = rules;
        LogRules { include, exclude, rolled_include, rolled_exclude, policy, policy_parameters }
    }
}

impl From<LogRules> for proto::LogRules {
    fn from(rules: LogRules) -> proto::LogRules {
        let LogRules { include, exclude, rolled_include, rolled_exclude, policy, policy_parameters } = rules;
        proto::LogRules { include, exclude, rolled_include, rolled_exclude, policy, policy_parameters }
    }
}
