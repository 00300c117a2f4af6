"""One library call in an otherwise correct program: the finding that it causes, or none."""

import pytest
from static_support import PRELUDE, SHORTHAND, check_file, write_program

IMPORTS = """\
import catboost, lightgbm as lgb, polars as pl, polars.selectors as cs, skrub, torch, xgboost as xgb
import category_encoders as ce, feature_engine as fe, imblearn, scipy, sklearn
rng = np.random.default_rng(0)
"""
LOAD, XY, SPLIT, CARVE, FIT, SCORE = SHORTHAND.values()


def check_lines(directory, *lines):
    """Return the codes of the findings. Without any, each evaluation must be verified."""
    result = check_file(write_program(directory, PRELUDE + IMPORTS + "\n".join(lines)))
    codes = " ".join(sorted({code for _, code in result.findings}))
    return codes or " ".join({status for _, status in result.verdicts})


def parse_table(text):
    """Each line is the expected result, and the statement that causes it."""
    return [tuple(line.split(maxsplit=1)) for line in text.strip().splitlines()]


ARRAY_STEPS = """
HO101    X = sklearn.cluster.BisectingKMeans().fit_transform(X)
HO101    X = sklearn.ensemble.RandomTreesEmbedding().fit_transform(X)
HO101    X = sklearn.decomposition.non_negative_factorization(X)[0]
HO102    X = sklearn.cross_decomposition.PLSSVD().fit(X, y).transform(X)
HO102    X, _ = sklearn.cross_decomposition.CCA().fit_transform(X, y)
HO101    X = sklearn.feature_extraction.text.TfidfVectorizer(vocabulary=["a"]).fit_transform(X)
verified X = sklearn.feature_extraction.text.TfidfVectorizer(vocabulary=["a"], use_idf=False).fit_transform(X)
verified X = sklearn.feature_extraction.text.CountVectorizer(vocabulary=["a"]).fit_transform(X)
HO101    X = sklearn.feature_extraction.text.CountVectorizer(vocabulary=None).fit_transform(X)
verified X = sklearn.feature_extraction.text.TfidfTransformer(use_idf=False).fit_transform(X)
verified X = StandardScaler(with_mean=False, with_std=False).fit_transform(X)
HO101    X = StandardScaler(with_mean=False).fit_transform(X)
verified X = sklearn.preprocessing.SplineTransformer(knots=np.array([[0], [1]])).fit_transform(X)
HO101    X = sklearn.preprocessing.SplineTransformer(knots="quantile").fit_transform(X)
verified X = sklearn.feature_selection.SelectKBest(k="all").fit_transform(X, y)
HO101    X = sklearn.kernel_approximation.RBFSampler(gamma="scale").fit_transform(X)
verified X = sklearn.kernel_approximation.RBFSampler(gamma=1).fit_transform(X)
HO101    X = sklearn.preprocessing.FunctionTransformer(lambda rows: rows - rows.mean()).fit_transform(X)
HO101    X = sklearn.preprocessing.FunctionTransformer(scipy.stats.zscore).fit_transform(X)
verified X = sklearn.preprocessing.FunctionTransformer(np.log1p).fit_transform(X)
HO102    X, y = imblearn.under_sampling.TomekLinks().fit_resample(X, y)
verified X, y = imblearn.under_sampling.RandomUnderSampler().fit_resample(X, y)
HO202    X, y = imblearn.under_sampling.RandomUnderSampler(replacement=True).fit_resample(X, y)
HO202    X, y = imblearn.FunctionSampler(func=lambda a, b: (np.vstack([a, a]), np.hstack([b, b]))).fit_resample(X, y)
verified X, y = imblearn.FunctionSampler(func=lambda a, b: (a[b >= 0], b[b >= 0])).fit_resample(X, y)
HO101    X = skrub.GapEncoder().fit_transform(X["text"])
verified X = skrub.MinHashEncoder().fit_transform(X["text"])
HO102    X = skrub.AggTarget("city", "mean").fit_transform(X, y)
HO101    X = skrub.ApplyToCols(StandardScaler()).fit_transform(X)
HO102    X = ce.SummaryEncoder().fit_transform(X, y)
verified X = ce.HelmertEncoder().fit_transform(X, y)
HO102    from feature_engine.encoding import OrdinalEncoder; X = OrdinalEncoder().fit_transform(X, y)
verified from feature_engine.encoding import OrdinalEncoder; X = OrdinalEncoder(encoding_method="arbitrary").fit_transform(X)
HO101    X = fe.imputation.CategoricalImputer(imputation_method="frequent").fit_transform(X)
HO101    X = fe.wrappers.SklearnTransformerWrapper(StandardScaler()).fit_transform(X)
HO404    X = fe.timeseries.forecasting.LagFeatures().fit_transform(X)
verified X = scipy.stats.zscore(X, axis=-1)
verified X = X - X.quantile(0.5, 1)
HO101    X = X - X.quantile(0.5, 0)
HO101    X["a"] = scipy.stats.zscore(X["a"], axis=-1)
HO101    X = scipy.stats.rankdata(X, axis=0)
verified X = scipy.stats.rankdata(X, axis=1)
HO101    X = X / scipy.stats.iqr(X, axis=0)
HO101    X = scipy.stats.zmap(X, X)
HO101    X = scipy.cluster.vq.whiten(X)
HO101    X = X / np.linalg.norm(X, axis=0)
verified X = X / np.linalg.norm(X, axis=1, keepdims=True)
HO101    X = X / np.sqrt(np.nanvar(X, axis=0))
HO101    X = np.digitize(X, np.histogram_bin_edges(X))
HO101    X = np.apply_along_axis(lambda column: column - column.mean(), 0, X)
verified X = np.apply_along_axis(lambda row: row - row.mean(), 1, X)
HO101    X = X / X.sum(axis=0)
HO101    X = X - X.min(axis=0)
verified X = X / X.sum(axis=1, keepdims=True)
HO101    X = X / torch.var_mean(torch.tensor(X), dim=0)[0]
HO101    X = X - torch.quantile(torch.tensor(X), 0.5, dim=0)
verified X = X - torch.quantile(torch.tensor(X), 0.5, 1)
HO101    X = torch.nn.functional.normalize(torch.tensor(X), dim=0)
verified X = torch.nn.functional.normalize(torch.tensor(X))
HO202    rows = rng.choice(len(X), 800); X, y = X.iloc[rows], y.iloc[rows]
HO202    rows = np.random.choice(np.arange(len(X)), size=800); X, y = X.iloc[rows], y.iloc[rows]
HO202    rows = np.random.choice(np.where(y == 1)[0], 800); X, y = X.iloc[rows], y.iloc[rows]
verified rows = np.random.choice(len(X), 80, replace=False); X, y = X.iloc[rows], y.iloc[rows]
HO202    rows = rng.integers(0, len(X), size=800); X, y = X.iloc[rows], y.iloc[rows]
HO202    rows = np.random.randint(len(X), size=800); X, y = X.iloc[rows], y.iloc[rows]
verified X["noise"] = rng.choice([0, 1], len(X))
verified X["noise"] = rng.choice(X["a"], len(X))
HO202    X, y = np.repeat(X, 3, axis=0), np.repeat(y, 3)
verified X = np.repeat(X, 3, axis=-1)
HO202    X, y = np.tile(X, (2, 1)), np.tile(y, 2)
verified X = np.tile(X, (1, 2))
HO202    rows = X.index.repeat(2); X, y = X.loc[rows], y.loc[rows]
HO202    X, y = np.concatenate([X, X + rng.normal(size=X.shape)]), np.concatenate([y, y])
HO202    X, y = np.vstack([0.9 * X, X * 1.1]), np.concatenate([y, y])
HO202    X, y = np.concatenate([X, np.flip(X, axis=2)]), np.concatenate([y, y])
verified X = np.concatenate([X, X + 1], axis=1)
verified X = np.vstack([X, X * X]).T
verified X = np.append(X, X, axis=2)
HO101    X = sklearn.impute.SimpleImputer(strategy="constant").set_params(strategy="mean").fit_transform(X)
verified X = sklearn.feature_extraction.text.TfidfTransformer().set_params(use_idf=False).fit_transform(X)
HO101    X["c"] = sklearn.covariance.MinCovDet().fit(X).mahalanobis(X)
HO101    X["c"] = sklearn.neighbors.LocalOutlierFactor().fit(X).negative_outlier_factor_
HO101    X["c"] = sklearn.neighbors.NearestNeighbors().fit(X).kneighbors(X)[0].mean(axis=1)
HO101    X["c"] = sklearn.neighbors.KernelDensity().fit(X).score_samples(X)
HO102    X = RandomForestClassifier().fit(X, y).apply(X)
HO101    X = sklearn.preprocessing.Binarizer(threshold=X.mean()).fit_transform(X)
HO101    X = sklearn.impute.SimpleImputer(strategy="constant", fill_value=X.mean()).fit_transform(X)
HO101    X = X @ np.linalg.eigh(X.T @ X)[1]
HO101    X = X @ sklearn.utils.extmath.randomized_svd(X, 2)[2].T
HO101    X["a"] = scipy.stats.percentileofscore(X["a"], X["a"])
HO101    X["a"] = X["a"] - scipy.stats.norm.fit(X["a"])[0]
HO101    X["a"] = np.digitize(X["a"], np.histogram(X["a"])[1])
HO101    X["a"] = X["a"] - np.polyval(np.polyfit(X["b"], X["a"], 1), X["b"])
HO101    X = scipy.signal.detrend(X, axis=0)
verified X = scipy.signal.detrend(X)
HO101    X = scipy.special.softmax(X, axis=0)
verified X = scipy.special.softmax(X, axis=1)
HO101    X = X - np.percentile(X, 50, 0)
verified X = X - np.percentile(X, 50, 1)[:, None]
verified X = X - np.nanvar(X, 1)[:, None]
HO102    X = X.loc[:, scipy.stats.ttest_ind(X[y == 0], X[y == 1]).pvalue < 0.05]
HO102    X = X[[c for c in X.columns if sklearn.metrics.mutual_info_score(X[c], y) > 0.05]]
HO202    X, y = torch.tensor(X).repeat_interleave(2, dim=0), y
verified X = np.stack([X, X * 2]).transpose(1, 0, 2)
verified X = np.concatenate([X, X * 2], axis=X.ndim - 1)
verified X = np.transpose(np.vstack([X, X * 2]))
"""
FRAME_STEPS = """
HO101    df = df.assign(a=pd.col("a") - pd.col("a").mean())
HO101    df["a"] = pd.col("a") / pd.col("a").std()
HO101    df = df.assign(a=pd.col("a").fillna(pd.col("a").median()))
verified df = df.assign(a=pd.col("a") / pd.col("b"))
HO401    df = df.assign(ratio=pd.col("label") / pd.col("b"))
verified df = df.loc[pd.col("a") > pd.col("a").mean()]
HO102    df = df.assign(rate=pd.col("label").groupby(pd.col("city")).transform("mean"))
HO404    df = df.assign(previous=pd.col("a").shift(1))
verified df = df.merge(df.pivot_table(index="id", columns="rank", values="a", aggfunc="first"))
HO401    df = df.eval("ratio = label / `floor area`")
HO401    df["ratio"] = df.eval("label / b")
verified df.eval("ratio = a / b", inplace=True)
HO101    df["a"] = df.groupby("city")["a"].rank(pct=True)
HO101    df["a"] = df["a"] / df["a"].sem()
HO101    df["a"] = df["a"].transform(lambda s: s - s.mean())
HO101    df[["a"]] = df[["a"]].apply(scipy.stats.zscore)
HO102    df["r"] = df["c"].map(pd.crosstab(df["c"], df["label"], normalize="index")[1])
HO102    df["r"] = df["c"].map(pd.pivot_table(df, index="c", values="label")["label"])
HO101    df.update(df[["a"]] - df[["a"]].mean())
HO401    df = df.rename(columns={"a": "b"}); df["z"] = df["label"] * 2
HO401    df = df.set_index("id"); df["z"] = df["label"] * 2
"""
POLARS_STEPS = """
HO101    df = df.with_columns(pl.col("a") - pl.mean("a"))
HO101    df = df.with_columns((pl.col("a", "b") - pl.col("a", "b").mean()).name.suffix("_centred"))
HO101    df = df.with_columns(cs.numeric() / cs.numeric().std())
HO101    df = df.with_columns(pl.exclude("label") / pl.exclude("label").max())
HO101    df = df.select(pl.all().exclude("label") / pl.all().exclude("label").max(), "label")
HO101    df = df.select(pl.col("a") - pl.col("a").mean(), "b", pl.col("label"))
verified df = df.with_columns(z=pl.col("a") - pl.col("a").mean()).select(pl.col("b").log(), "label")
verified df = df.with_columns(z=pl.col("a") - pl.col("a").mean()).select(pl.exclude("z"))
HO101    df = df.with_columns(z=pl.col("a") - pl.col("a").mean()).select(pl.col("z").log(), "label")
HO101    df = df.with_columns(pl.col("a") - df.select(pl.col("a").mean()).item())
HO101    df = df.with_columns(pl.col("a").qcut(4))
verified df = df.with_columns(pl.col("a").cut([1, 2]))
HO101    df = df.with_columns(pl.col("a").rank())
HO101    df = df.fill_null(strategy="mean")
verified df = df.fill_null(strategy="zero").unique().drop_nulls()
HO101    df = df.with_columns(pl.when(pl.col("a").is_null()).then(pl.col("a").median()).otherwise("a").alias("a"))
HO101    df = df.with_columns(frequency=pl.len().over("city"))
verified df = df.filter(pl.len().over("city") > 5)
HO102    df = df.with_columns(positives=pl.col("label").sum().over("city"))
HO102    df = df.join(df.group_by("city").agg(rate=pl.col("label").mean()), on="city")
HO101    df = df.join(df.group_by("city").agg(pl.col("a").mean().alias("rate")), on="city")
verified df = df.filter(pl.col("a") < pl.col("a").quantile(0.99))
verified df = df.with_columns(total=pl.sum_horizontal("a", "b"), one=pl.lit(1))
HO401    df = df.with_columns(total=pl.sum_horizontal("a", "label"))
HO404    df = df.with_columns(trend=pl.col("a").rolling_mean(5))
HO404    df = df.with_columns(trend=pl.col("a").ewm_mean(span=5))
HO202    df = df.sample(fraction=2, with_replacement=True)
HO101    df = df.with_columns(pl.col.a - pl.col.a.mean())
HO101    df = df.with_columns(pl.col("a") / pl.col("a").sum())
verified df = df.with_columns(pl.col("label") > pl.col("label").median())
"""
POLARS_SERIES = """
HO404    df = df.with_columns(feature=pl.col("a").shift(-1))
HO404    df = df.with_columns(feature=pl.col("a").shift(n=-1).over("store"))
verified df = df.sort("store", "day", descending=[False, True]).with_columns(feature=pl.col("a").shift(-1))
HO404    df = df.with_columns(feature=pl.col("a").rolling_mean(7, center=True))
HO401    df = df.with_columns(feature=pl.col("label").rolling_mean(7))
verified df = df.with_columns(feature=pl.col("label").shift(1).rolling_mean(7).over("store"))
HO101    df = df.with_columns(pl.col("a") / pl.std("a")).with_columns(feature=pl.col("a").shift(1))
"""
MODELS = """
HO302    model = sklearn.ensemble.HistGradientBoostingClassifier().fit(X_train, y_train, X_val=X_test, y_val=y_test)
verified model = sklearn.ensemble.HistGradientBoostingClassifier().fit(X_train, y_train, X_val=X_val, y_val=y_val)
verified model = sklearn.ensemble.HistGradientBoostingClassifier(early_stopping=False).fit(X_train, y_train, X_val=X_test)
HO302    model = lgb.LGBMClassifier().fit(X_train, y_train, eval_X=(X_train, X_test), callbacks=[lgb.early_stopping(5)])
HO302    model = lgb.LGBMClassifier(early_stopping_round=5).fit(X_train, y_train, eval_X=(X_test, X_val))
verified model = lgb.LGBMClassifier(early_stopping_round=5).fit(X_train, y_train, eval_X=(X_train, X_val))
verified model = lgb.LGBMClassifier(early_stopping_round=0).fit(X_train, y_train, eval_X=X_test)
verified model = lgb.LGBMClassifier(early_stopping_round=-1).fit(X_train, y_train, eval_X=X_test)
verified model = lgb.LGBMClassifier().fit(X_train, y_train, eval_X=X_test, callbacks=[lgb.early_stopping(0)])
verified model = lgb.LGBMClassifier(boosting_type="dart", early_stopping_round=5).fit(X_train, y_train, eval_X=X_test)
verified model = lgb.train({"boosting": "dart", "early_stopping": 5}, lgb.Dataset(X_train, y_train), 9, [lgb.Dataset(X_test, y_test)])
HO302    train = lgb.Dataset(X_train, y_train); model = lgb.train({"early_stopping": 5}, train, 9, [train.create_valid(X_test, y_test)])
HO302    model = xgb.XGBClassifier(callbacks=[xgb.callback.EarlyStopping(3, data_name="validation_0")]).fit(X_train, y_train, eval_set=[(X_test, y_test), (X_val, y_val)])
verified model = xgb.XGBClassifier(callbacks=[xgb.callback.EarlyStopping(3, data_name="validation_0")]).fit(X_train, y_train, eval_set=[(X_val, y_val), (X_test, y_test)])
HO302    model = sklearn.model_selection.cross_validate(xgb.XGBClassifier(early_stopping_rounds=3), X_train, y_train, params={"eval_set": [(X_test, y_test)]}, return_estimator=True)["estimator"][0]
verified model = sklearn.model_selection.cross_validate(SVC(), X_train, y_train, return_estimator=True)["estimator"][0]
HO301    model = catboost.CatBoostClassifier(); model.randomized_search({"depth": [2, 4]}, X, y)
verified model = catboost.CatBoostClassifier(); model.grid_search({"depth": [2, 4]}, X=X_train, y=y_train)
HO303    model = catboost.CatBoostClassifier().fit(X_train, y_train); catboost.utils.select_threshold(model, catboost.Pool(X_test, y_test))
verified model = catboost.CatBoostClassifier().fit(X_train, y_train); catboost.utils.select_threshold(model, catboost.Pool(X_val, y_val))
HO102    kept = catboost.CatBoostClassifier().select_features(X_train, y_train, eval_set=(X_test, y_test))["selected_features_names"]; model = SVC().fit(X_train[kept], y_train)
verified kept = catboost.CatBoostClassifier().select_features(X_train, y_train, eval_set=(X_val, y_val))["selected_features_names"]; model = SVC().fit(X_train[kept], y_train)
verified model = sklearn.model_selection.FixedThresholdClassifier(sklearn.frozen.FrozenEstimator(SVC().fit(X_train, y_train))).fit(X, y)
HO201    model = sklearn.model_selection.FixedThresholdClassifier(SVC().fit(X_train, y_train)).fit(X, y)
verified model = sklearn.base.clone(sklearn.frozen.FrozenEstimator(SVC().fit(X_train, y_train))).fit(X, y)
HO201    model = SVC().fit(X_train, y_train); cross_val_score(sklearn.frozen.FrozenEstimator(model), X_train, y_train)
HO101    model = sklearn.pipeline.make_pipeline(sklearn.frozen.FrozenEstimator(StandardScaler().fit(X)), SVC()).fit(X_train, y_train)
verified model = sklearn.pipeline.make_pipeline(StandardScaler().fit(X), SVC()).fit(X_train, y_train)
HO303    model = sklearn.model_selection.TunedThresholdClassifierCV(SVC().fit(X_train, y_train), cv="prefit").fit(X_test, y_test)
verified model = sklearn.model_selection.TunedThresholdClassifierCV(SVC().fit(X_train, y_train), cv="prefit").fit(X_val, y_val)
HO303    model = SVC().fit(X_train, y_train); scores, cuts = sklearn.metrics.metric_at_thresholds(y_test, model.predict(X_test), f1_score); cuts[scores.argmax()]
HO201    model = SVC().fit(X_train, y_train); print(sklearn.metrics.get_scorer("f1")(SVC().fit(X, y), X_test, y_test))
verified model = GridSearchCV(scoring=sklearn.metrics.make_scorer(f1_score), estimator=SVC()).fit(X_train, y_train)
HO201    model = skrub.tabular_pipeline("classifier").fit(X, y)
HO302    model = catboost.CatBoostClassifier(od_type="Iter").fit(X_train, y_train, eval_set=(X_test, y_test))
HO302    model = catboost.CatBoostClassifier(use_best_model=False, od_type="Iter").fit(X_train, y_train, eval_set=(X_test, y_test))
HO201    model = xgb.XGBClassifier().fit(X_train, y_train, xgb_model=xgb.XGBClassifier().fit(X, y))
HO201    model = lgb.train({}, lgb.Dataset(X_train, y_train), init_model=lgb.train({}, lgb.Dataset(X, y)))
HO201    model = sklearn.ensemble.StackingClassifier([("a", SVC().fit(X, y))], cv="prefit").fit(X_val, y_val)
verified model = sklearn.ensemble.StackingClassifier([("a", SVC().fit(X_train, y_train))], cv="prefit").fit(X_val, y_val)
HO201    model = sklearn.ensemble.VotingClassifier([("a", sklearn.frozen.FrozenEstimator(SVC().fit(X, y)))]).fit(X_train, y_train)
HO301    import optuna; s = optuna.create_study(); s.optimize(lambda t: cross_val_score(SVC(C=t.suggest_float("c", 0, 1)), X, y).mean()); model = SVC(**s.best_params).fit(X_train, y_train)
"""
PIPELINES = """
HO101    pipe = sklearn.pipeline.make_pipeline(StandardScaler(), SVC()).fit(X, y); X_train, X_test = pipe[:-1].transform(X_train), pipe[:-1].transform(X_test)
HO101    pipe = sklearn.pipeline.Pipeline([("s", StandardScaler()), ("m", SVC())]).fit(X, y); s = pipe.named_steps["s"]; X_train, X_test = s.transform(X_train), s.transform(X_test)
verified pipe = sklearn.pipeline.Pipeline([("s", StandardScaler()), ("m", SVC())]).fit(X_train, y_train); s = pipe["s"]; X_train, X_test = s.transform(X_train), s.transform(X_test)
"""
PANDAS_SERIES = """
verified df["feature"] = df["a"].rolling(5).mean()
HO404    df["feature"] = df["a"].rolling(pd.api.indexers.FixedForwardWindowIndexer(window_size=3)).mean()
"""
SPLITS = """
verified train, test = df.query("year < 2020"), df.query("year >= 2020")
verified cut = int(input()); train, test = df.query("year < @cut"), df.query("not year < @cut")
verified cut = input(); train, test = df.query(f"day <= '{cut}'"), df.query(f"day > '{cut}'")
verified train, test = df.query("`data set` == 'a' & b > 0"), df[df["data set"] != "a"]
verified sites = [1, 2]; train, test = df.query("site not in @sites"), df.query("site in @sites")
unverified train, test = df.query("year <= 2021"), df.query("year >= 2020")
unverified train, test = df.query("year <"), df.query("(lambda: 1)()")
HO201    train, test = df, df.query("year >= 2020")
verified k = len(df) // 5; order = rng.permutation(len(df)); train, test = df.iloc[order[k:]], df.iloc[order[:k]]
HO201    k = len(df) // 5; order = rng.permutation(len(df)); train, test = df.iloc[order[:-k]], df.iloc[order[:k]]
HO201    order = rng.permutation(len(df)); train, test = df.iloc[order[:-50]], df.iloc[order[:50]]
HO201    k = len(df) // 5; train, test = df[k:], df[-k:]
verified k = len(df) // 5; train, test = df[:-k], df.tail(k)
verified k = len(df) // 5; train, test = df.head(len(df) - k), df.tail(k)
verified df = pl.read_csv("a.csv"); n = df.height // 2; train, test = df.head(n), df.tail(df.height - n)
verified train, test = df.head(-50), df.tail(50)
verified k = len(df) // 5; train, test = df.slice(k), df.slice(0, k)
verified train, test = np.split(df, [len(df) // 5])
verified order = rng.permutation(len(df)); train, test = np.take(df, order[50:], axis=0), np.take(df, order[:50], axis=0)
verified sites = [1, 2]; train, test = df[np.isin(df.site, sites, invert=True)], df[np.isin(df.site, sites)]
verified more = pd.read_csv("more.csv"); both = pd.concat([df, more]); train, test = both[: len(df)], both[len(df) :]
verified more = pd.read_csv("more.csv"); n = df.shape[0]; both = pd.get_dummies(pd.concat([df, more], ignore_index=True)); train, test = both.iloc[:n, :], both.iloc[n:, :]
verified more = pd.read_csv("more.csv"); both = pd.concat([df, more]); train, test = both.head(len(df)), both.tail(len(more))
verified more = pd.read_csv("more.csv"); both = pd.concat([df, more]).dropna(axis=1); train, test = np.split(both, [len(df)])
verified train = df.sample(frac=0.8, random_state=0); test = df.query("index not in @train.index")
verified i = rng.choice(len(df), 100); train = df.iloc[i]; test = df.iloc[np.setdiff1d(np.arange(len(df)), i)]
verified train, val, test = np.split(df.sample(frac=1), [int(0.6 * len(df)), int(0.8 * len(df))])
verified df = pl.read_csv("a.csv"); train = df.filter(pl.col("y") < 2020); test = df.remove(pl.col("y") < 2020)
verified df = pl.read_csv("a.csv"); train = df.filter(split="train"); test = df.filter(split="test")
verified df = pl.read_csv("a.csv"); m = pl.col("y") < 2020; train = df.filter(m); test = df.filter(m.not_())
verified df = pl.read_csv("a.csv"); train = df.filter(pl.col("y").lt(2020)); test = df.filter(pl.col("y").ge(2020))
verified df = pl.read_csv("a.csv"); train = df.filter(pl.col("y") < 2020, pl.col("b") > 0); test = df.filter(pl.col("y") >= 2020, pl.col("b") > 0)
verified df = pl.read_csv("a.csv"); train = df.filter(pl.col("d") < pl.date(2020, 1, 1)); test = df.filter(pl.col("d") >= pl.date(2020, 1, 1))
verified df = pl.read_csv("a.csv").sample(fraction=1, shuffle=True); n = int(0.8 * df.height); train = df.head(n); test = df.tail(-n)
verified n = int(0.8 * len(df)); train = df.head(n); test = df.tail(len(df) - n)
verified train, test = df[df.y.lt(2020)], df[df.y.ge(2020)]
verified train, test = df.loc[lambda d: d.y < 2020], df.loc[lambda d: d.y >= 2020]
"""
FIT_AND_SCORE_FRAMES = (
    'print(SVC().fit(train[["a", "feature"]], train["label"]).score(test[["a", "feature"]], test["label"]))'
)


@pytest.mark.parametrize(("expected", "statement"), parse_table(ARRAY_STEPS))
def test_step_on_arrays_before_the_split(tmp_path, expected, statement):
    assert check_lines(tmp_path, LOAD, XY, statement, SPLIT, FIT, SCORE) == expected


@pytest.mark.parametrize(("expected", "statement"), parse_table(FRAME_STEPS))
def test_step_on_a_pandas_frame_before_the_split(tmp_path, expected, statement):
    assert check_lines(tmp_path, LOAD, statement, XY, SPLIT, FIT, SCORE) == expected


@pytest.mark.parametrize(("expected", "statement"), parse_table(POLARS_STEPS))
def test_step_on_a_polars_frame_before_the_split(tmp_path, expected, statement):
    lines = 'df = pl.read_csv("rows.csv")', statement, 'X, y = df.drop("label"), df["label"]'
    assert check_lines(tmp_path, *lines, SPLIT, FIT, SCORE) == expected


@pytest.mark.parametrize(("expected", "statement"), parse_table(POLARS_SERIES))
def test_polars_feature_before_a_chronological_split(tmp_path, expected, statement):
    lines = 'df = pl.read_csv("rows.csv")', statement, "train, test = df[:300], df[300:]"
    score = 'print(SVC().fit(train.select("feature"), train["label"]).score(test.select("feature"), test["label"]))'
    assert check_lines(tmp_path, *lines, score) == expected


@pytest.mark.parametrize(("expected", "statement"), parse_table(MODELS))
def test_training_call(tmp_path, expected, statement):
    score = "print(accuracy_score(y_test, model.predict(X_test)))"
    assert check_lines(tmp_path, LOAD, XY, SPLIT, CARVE, statement, score) == expected


@pytest.mark.parametrize(("expected", "statement"), parse_table(SPLITS))
def test_split_without_a_splitter(tmp_path, expected, statement):
    assert check_lines(tmp_path, LOAD, statement, FIT_AND_SCORE_FRAMES) == expected


@pytest.mark.parametrize(("expected", "statement"), parse_table(PIPELINES))
def test_step_taken_from_a_fitted_pipeline(tmp_path, expected, statement):
    assert check_lines(tmp_path, LOAD, XY, SPLIT, statement, FIT, SCORE) == expected


@pytest.mark.parametrize(("expected", "statement"), parse_table(PANDAS_SERIES))
def test_pandas_feature_before_a_chronological_split(tmp_path, expected, statement):
    split = "train, test = df[:300], df[300:]"
    assert check_lines(tmp_path, LOAD, statement, split, FIT_AND_SCORE_FRAMES) == expected
