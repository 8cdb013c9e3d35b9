# What policy.cedar should decide. Each case is one question; a real call may ask
# several, and goes through only if all are allowed. Run them with:
#   qifeng policy test -c gateway.yaml policy-cases.yaml

callers:
  clerk: {app: demo-partner, tenant: acme, accounts: [acct-1]}
  colleague: {app: demo-partner, tenant: acme, accounts: [acct-1, acct-2]}
  admin: {app: demo-partner, tenant: acme, roles: [company_admin], accounts: [acct-1]}
  other-admin: {app: demo-partner, tenant: other, roles: [company_admin]}
  night-job: {type: service, id: "service:night-job", app: demo-partner, accounts: ["*"]}

cases:
  - name: a caller sees what is on offer
    caller: clerk
    action: list
    resource: {type: route, id: /mcp}
    expect: allow
    rule: discover

  - name: a caller starts a task
    caller: clerk
    action: submit
    resource: {type: route, id: /a2a/}
    expect: allow
    rule: use-routes

  - name: a caller uses a tool
    caller: clerk
    action: call_tool
    resource: {type: tool, id: get_balance}
    expect: allow
    rule: use-tools

  - name: the creator reads a task
    caller: clerk
    action: read
    resource: {type: task, id: task-1}
    owner: clerk
    expect: allow
    rule: own-tasks

  - name: a colleague may not read it
    caller: colleague
    action: read
    resource: {type: task, id: task-1}
    owner: clerk
    expect: deny

  - name: a colleague may not cancel it
    caller: colleague
    action: cancel
    resource: {type: task, id: task-1}
    owner: clerk
    expect: deny

  - name: the company's administrator cancels it
    caller: admin
    action: cancel
    resource: {type: task, id: task-1}
    owner: clerk
    expect: allow
    rule: admin-cancels

  - name: the administrator may not fetch its results
    caller: admin
    action: fetch_artifacts
    resource: {type: task, id: task-1}
    owner: clerk
    expect: deny

  - name: another company's administrator may not cancel it
    caller: other-admin
    action: cancel
    resource: {type: task, id: task-1}
    owner: clerk
    expect: deny

  - name: a holder uses an account
    caller: clerk
    action: call_tool
    resource: {type: account, id: acct-1}
    expect: allow
    rule: own-accounts

  - name: a task's account is closed to one who no longer holds it
    caller: clerk
    action: read
    resource: {type: account, id: acct-2}
    expect: deny
    rule: not-their-account

  - name: a service that was granted every account uses one
    caller: night-job
    action: submit
    resource: {type: account, id: acct-2}
    expect: allow
    rule: own-accounts
