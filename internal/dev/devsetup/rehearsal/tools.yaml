# The sample bank's tools. Any other is refused. docs/operators/catalogue.md has every key.
#   level:  A1 is public, and A2 is account data.
#   impact: L1 reads, L2 drafts, and an intent is for people to approve.
#           L3 moves money or binds the bank, and is never served.
catalogue:
  - tools: [reconcile]
    class: {level: A2, impact: L1}
    bind:
      accounts: [account]

  - tools: [credit_report, loan_limit]
    class: {level: A2, impact: L1}
    bind:
      customers: [customer]

  - tools: [set_loan_limit]
    class: {level: A2, impact: L3}
