"""The main job on simulated wages: a Gaussian and a logistic GAM, summaries, anova, predictions."""

import gamformula as gf

wages = gf.datasets.wages()

fit = gf.gam("wage ~ s(age, df=5) + lo(hours, span=0.5) + ns(year, 3) + education", wages)
print(fit.summary(), end="\n\n")

straight = gf.gam("wage ~ age + hours + year + education", wages)
print(gf.anova(straight, fit), end="\n\n")

new = wages.head(3).assign(age=[25, 45, 65])
print(fit.predict(new, interval="confidence").round(2), end="\n\n")

high = gf.gam('I(wage > 120) ~ s(age, df="auto") + year + education', wages, family="binomial")
print(high.summary(), end="\n\n")

print("Odds of a high wage, against age 40:")
odds = high.partial_effect('s(age, df="auto")', at=[25, 50, 65], type="ratio", reference=40)
print(odds.round(2))
