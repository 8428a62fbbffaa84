# From the top of a clone: imfl fit --config examples/own_parts/config.yaml
run_dir: lightning_logs/own_parts
model: EmbeddingProbe
data:
  pool: ../../configs/demo_tickets.csv
  label_column: label
  test_fraction: 0.2
  task:
    class_path: examples.own_parts.task.Routing
    init_args: {company: Acme}
acquisition:
  strategy: examples.own_parts.selector.Outliers
annotation:
  human: GoldLabels
  llm:
    class_path: examples.own_parts.annotator.Keywords
    init_args:
      words:
        account: [account, password, email]
        billing: [charge, invoice, card, pay]
        returns: [return, refund, exchange]
        shipping: [deliver, parcel, package, tracking]
        technical: [app, error, crash, site]
budget: {human: 20, llm: 30, rounds: 2}
