# The sample bank's tools. In development, any other that the upstream offers is open to every caller.
# docs/operators/catalogue.md has every key. A search goes by domain, aliases and examples too.
catalogue:
  - tools: [credit_report]
    class: {level: A2, impact: L1}
    bind: {customers: [customer]}
    for: {user_types: [staff], roles: [relationship_manager]}
    domain: 信贷
    aliases: [征信报告, 信用记录]
    examples: [这位客户有没有逾期记录]

  - tools: [loan_limit]
    class: {level: A2, impact: L1}
    bind: {customers: [customer]}
    for: {systems: [lending]}
    domain: 信贷
    aliases: [贷款额度, 可贷金额]
    examples: [最多可以借多少]

  - tools: [repayment_schedule]
    class: {level: A2, impact: L1}
    bind: {customers: [customer]}
    for: {systems: [lending]}
    domain: 信贷

  # It writes, so it needs strong authentication.
  - tools: [draft_loan_application]
    class: {level: A2, impact: L2}
    bind: {customers: [customer]}
    for: {systems: [lending]}
    domain: 信贷

  # It binds the bank, so nobody finds it or calls it.
  - tools: [set_loan_limit]
    class: {level: A2, impact: L3}

  - tools: ["risk_*"]
    class: {level: A2, impact: L1}
    bind: {customers: [customer]}
    for: {user_types: [staff], systems: [risk], compliance_ratings: [A]}
    domain: 风控

  - tools: [account_balance, account_transactions, reconcile]
    class: {level: A2, impact: L1}
    bind: {accounts: [account]}
    domain: 账户

  - tools: [report_lost_card]
    class: {level: A2, impact: intent}
    bind: {accounts: [account]}
    domain: 银行卡

  - tools: [exchange_rates]
    class: {level: A1, impact: L1}
    always_listed: true

  - tools: [deposit_rates, find_branch]
    class: {level: A1, impact: L1}
