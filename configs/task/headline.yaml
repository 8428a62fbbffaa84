# Gold commodity headlines (Sinha and Khandait, arXiv 2009.04202): the published file of nine tags, with its spelling.
data:
  pool: finalDataset_0208.csv
  text_column: News
  test_fraction: 0.2
  task:
    class_path: Tags
    init_args:
      instruction: What does this news headline about gold talk about?
      tags: [Price or Not, Direction Up, Direction Constant, Direction Down, PastPrice, FuturePrice, PastNews,
             FutureNews, Asset Comparision]
      descriptions:
        Price or Not: Is this headline about the price of gold?
        Direction Up: Does this headline say that the price of gold goes up?
        Direction Constant: Does this headline say that the price of gold stays the same?
        Direction Down: Does this headline say that the price of gold goes down?
        PastPrice: Does this headline report what the price of gold has done?
        FuturePrice: Does this headline forecast the future price of gold?
        PastNews: Does this headline report a past event other than a price?
        FutureNews: Does this headline announce a future event other than a price?
        Asset Comparision: Does this headline mention another asset besides gold, such as silver, oil or the dollar?
annotation:
  human: GoldLabels
