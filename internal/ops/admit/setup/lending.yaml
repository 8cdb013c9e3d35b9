catalogue:
  - tools: [credit_report, loan_limit]
    class: {level: A2, impact: L1}
    bind: {customers: [customer]}
  - tools: [reconcile]
    class: {level: A2, impact: L1}
    bind: {accounts: [account]}
  - tools: [set_loan_limit]
    class: {level: A2, impact: L3}
