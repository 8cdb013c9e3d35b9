# The sample bank's catalogue. It leaves out reconcile, which is therefore refused.
catalogue:
  - tools: [credit_report]
    class: {level: A2, impact: L1}
    for: {user_types: [staff], roles: [relationship_manager]}
    bind: {customers: [customer]}

  - tools: [loan_limit]
    class: {level: A2, impact: L1}
    bind: {customers: [customer]}

  - tools: [set_loan_limit]
    class: {level: A2, impact: L3}
