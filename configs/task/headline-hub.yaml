# Gold commodity headlines (Sinha and Khandait, arXiv 2009.04202). The hub has only the later release, of six tags.
data:
  pool: SaguaroCapital/sentiment-analysis-in-commodity-market-gold@train
  test: SaguaroCapital/sentiment-analysis-in-commodity-market-gold@test
  text_column: News
  task:
    class_path: Tags
    init_args:
      instruction: What does this news headline about gold talk about?
      tags: [Price Direction Up, Price Direction Constant, Price Direction Down, Asset Comparision, Past Information,
             Future Information]
      descriptions:
        Price Direction Up: Does this headline say that the price of gold goes up?
        Price Direction Constant: Does this headline say that the price of gold stays the same?
        Price Direction Down: Does this headline say that the price of gold goes down?
        Asset Comparision: Does this headline mention another asset besides gold, such as silver, oil or the dollar?
        Past Information: Does this headline report something that has happened?
        Future Information: Does this headline say what will happen?
annotation:
  human: GoldLabels
