# The whole loop with no key and no GPU. The tickets and their labels were written by a language model, so the
# "person" here is simulated from model-made labels.
data:
  pool: demo_tickets.csv
  id_column: id
  label_column: label
  test_fraction: 0.25
  encoder: sentence-transformers/all-MiniLM-L6-v2
  task:
    class_path: Classification
    init_args:
      instruction: Which team of an online shop should answer this support ticket?
      labels: [account, billing, returns, shipping, technical]
      guidelines: |
        account: signing in, passwords, personal details, privacy and mailings.
        billing: payments, invoices, prices, coupons and gift cards.
        returns: sending goods back, exchanges, faulty goods and guarantees.
        shipping: delivery, couriers and lost or late parcels.
        technical: faults in the website or the app.
model:
  class_path: LoRAModule
  init_args: {name: HuggingFaceTB/SmolLM2-135M-Instruct}
budget: {human: 60, llm: 90, rounds: 3}
annotation:
  human: GoldLabels
  examples: 3
  llm:
    class_path: LocalAnnotator
    init_args: {name: google/flan-t5-large}
