"""What the columns and codes of the German credit file mean.

The meanings are from the code table of Grömping (2019), "South German Credit Data: Correcting a
Widely Used Data Set". The table that UCI publishes with the file is wrong in eight of the columns.
"""

# Each column in the file's order, with the meaning of its codes if it has any.
GERMAN_COLUMNS: dict[str, dict[str, str]] = {
    "checking_account": {
        "A11": "no account",
        "A12": "below 0 DM",
        "A13": "0 to 200 DM",
        "A14": "200 DM or more, or salary for a year",
    },
    "duration_months": {},
    "credit_history": {
        "A30": "past delay",
        "A31": "critical or other credits",
        "A32": "no credits or all paid",
        "A33": "paid so far",
        "A34": "all paid at this bank",
    },
    "purpose": {
        "A40": "other",
        "A41": "new car",
        "A42": "used car",
        "A43": "furniture or equipment",
        "A44": "radio or television",
        "A45": "appliances",
        "A46": "repairs",
        "A48": "vacation",
        "A49": "retraining",
        "A410": "business",
    },
    "credit_amount": {},
    "savings": {
        "A61": "unknown or no account",
        "A62": "below 100 DM",
        "A63": "100 to 500 DM",
        "A64": "500 to 1000 DM",
        "A65": "1000 DM or more",
    },
    "employed_for": {
        "A71": "unemployed",
        "A72": "below 1 year",
        "A73": "1 to 4 years",
        "A74": "4 to 7 years",
        "A75": "7 years or more",
    },
    "installment_rate": {},
    "personal_status": {
        "A91": "male divorced or separated",
        "A92": "female not single, or male single",
        "A93": "male married or widowed",
        "A94": "female single",
    },
    "other_debtors": {"A101": "none", "A102": "co-applicant", "A103": "guarantor"},
    "residence_years": {},
    "property": {
        "A121": "unknown or none",
        "A122": "car or other",
        "A123": "building savings or life insurance",
        "A124": "real estate",
    },
    "age": {},
    "other_installment_plans": {"A141": "bank", "A142": "stores", "A143": "none"},
    "housing": {"A151": "free", "A152": "rent", "A153": "own"},
    "existing_credits": {},
    "job": {
        "A171": "unemployed or unskilled non-resident",
        "A172": "unskilled resident",
        "A173": "skilled",
        "A174": "management or highly qualified",
    },
    "dependents": {},
    "telephone": {"A191": "no", "A192": "yes"},
    "foreign_worker": {"A201": "no", "A202": "yes"},
}
