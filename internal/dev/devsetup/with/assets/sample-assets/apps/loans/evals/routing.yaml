- request: the repayment batch is stuck
  loads: [late-batch]
- request: this query is slow
  loads: [slow-query]
